//! Connects an operator to its gradient operator, by the names of their tensors.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value, json};

use super::function::{ParameterDefault, TorchFunction, TorchParameterKind};

/// Finds the gradient function of `forward` among `functions`.
pub(crate) fn find_backward_function<'f, 'a>(
    forward: &TorchFunction<'_>,
    functions: &'f [TorchFunction<'a>],
) -> Option<&'f TorchFunction<'a>> {
    functions.iter().find(|function| Some(&function.operator.name) == forward.operator.torch.gradient.as_ref())
}

/// The JSON that `loader.py` uses to call the gradient operator.
pub(crate) fn describe_gradient(forward: &TorchFunction<'_>, functions: &[TorchFunction<'_>]) -> Result<Option<Value>> {
    let mapping = find_backward_function(forward, functions).map(|backward| {
        let names = (&backward.operator.name, &forward.operator.name);
        map_gradient_arguments(forward, backward)
            .with_context(|| format!("`{}` cannot be the gradient of `{}`", names.0, names.1))
    });
    mapping.transpose()
}

fn map_gradient_arguments(forward: &TorchFunction<'_>, backward: &TorchFunction<'_>) -> Result<Value> {
    let supports_autograd = forward
        .parameters
        .iter()
        .all(|parameter| !parameter.is_written && parameter.kind != TorchParameterKind::TensorList);
    ensure!(supports_autograd, "autograd needs an operator with no in-place tensor and no tensor list");
    let find_result_index = |name: &str| forward.results.iter().position(|result| result.name == name);

    let mut argument_sources = Map::new();
    for parameter in &backward.parameters[..backward.shared_parameter_count] {
        let name = &parameter.name;
        let source = match (
            forward.find_parameter_index(name),
            find_result_index(name),
            list_primal_names(name).find_map(find_result_index),
        ) {
            (Some(index), ..) => json!(["argument", index]),
            (_, Some(index), _) => json!(["result", index]),
            (.., Some(index)) => json!(["gradient", index]),
            _ if parameter.default != ParameterDefault::Required => continue,
            _ => bail!("its `{name}` is not an argument, an output or a `grad_<output>` of the forward operator"),
        };
        argument_sources.insert(name.clone(), source);
    }
    let mut differentiable_inputs = Vec::new();
    for output in &backward.results {
        let (input, index) = list_primal_names(&output.name)
            .find_map(|name| Some((name, forward.find_parameter_index(name)?)))
            .with_context(|| format!("its output `{}` is not named `grad_<input>`", output.name))?;
        // An optional gradient is requested whenever the forward call passed its input.
        let return_flag = super::function::format_return_flag(output);
        if backward.find_parameter_index(&return_flag).is_some() {
            argument_sources.insert(return_flag, json!(["presence", index]));
        }
        differentiable_inputs.push(input);
    }
    Ok(json!({
        "operator": backward.name,
        "arguments": forward.parameters.iter().map(|parameter| &parameter.name).collect::<Vec<_>>(),
        "results": forward.results.iter().map(|result| &result.name).collect::<Vec<_>>(),
        "argument_sources": argument_sources,
        "differentiable_inputs": differentiable_inputs,
    }))
}

/// The names of which `name` may be the gradient: `grad_x`, `x_grad` and `dx` all yield `x`.
fn list_primal_names(name: &str) -> impl Iterator<Item = &str> {
    [name.strip_prefix("grad_"), name.strip_suffix("_grad"), name.strip_prefix('d')].into_iter().flatten()
}
