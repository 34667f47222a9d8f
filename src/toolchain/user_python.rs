//! The user's own Python, which runs references, generators, Triton and PyPTO, and holds the PyTorch of wheels.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhow::{Result, anyhow};
use omni_core::digest::Digest;
use omni_core::error::Hint;
use omni_core::process::{ChildCommand, create_command};
use omni_exec::{DISCOVERED_INPUTS_FILE, DO_NOT_CACHE_FILE, DO_NOT_SHARE_FILE, Tool};
use serde::Deserialize;

use super::host::get_python_program;

const INTERPRETER_TOOL: &str = "user-python";
const PACKAGES_TOOL: &str = "user-packages";
const TRACER_DIRECTORY: &str = ".python-tracer";

/// Locates modules without importing them, which would take ten times as long as the rest of a cached build.
const PROBE_SCRIPT: &str = "import importlib.util, json, os, sys, sysconfig
def find_module(module):
    package, *submodules = module.split('.')
    spec = importlib.util.find_spec(package)
    return os.path.join(os.path.dirname(spec.origin), *submodules) if spec and spec.origin else ''
directories = [directory for directory in sys.path if os.path.isdir(directory)]
versions = sorted(name for directory in directories for name in os.listdir(directory) if name.endswith('-info'))
modules = {module: find_module(module) for module in sys.argv[1:] if os.path.exists(find_module(module))}
packages = os.path.dirname(modules.get('numpy', os.__file__))
print(json.dumps({'interpreter': sys.executable, 'packages': packages, 'versions': [sys.version, *versions],
                  'modules': modules, 'prefix': sys.prefix, 'headers': sysconfig.get_path('include')}))";

/// A required Python package.
#[derive(Clone, Copy)]
pub struct PythonRequirement {
    module: &'static str,
    name: &'static str,
    /// The requirement specifier for `pip install`.
    requirement: &'static str,
}

impl PythonRequirement {
    pub(crate) const NUMPY: Self = Self { module: "numpy", name: "NumPy", requirement: "numpy" };
    pub(crate) const TORCH: Self = Self { module: "torch", name: "PyTorch", requirement: "torch" };
    pub(crate) const TORCH_NPU: Self = Self { module: "torch_npu", name: "torch_npu", requirement: "torch-npu" };
    pub(crate) const TRITON: Self =
        Self { module: "triton.backends.ascend", name: "triton-ascend", requirement: "triton-ascend==3.6.0.post4" };
    pub(crate) const PYPTO: Self = Self { module: "pypto", name: "PyPTO", requirement: "pypto==0.2.0" };
}

#[derive(Deserialize)]
pub struct PythonEnvironment {
    pub interpreter: PathBuf,
    pub prefix: PathBuf,
    /// The directory of `Python.h`.
    pub headers: PathBuf,
    packages: PathBuf,
    versions: Vec<String>,
    modules: BTreeMap<String, PathBuf>,
}

impl PythonEnvironment {
    /// Returns the directory of `requirement`, which must have been passed to [`find_environment`].
    pub(crate) fn get_package_directory(&self, requirement: PythonRequirement) -> &Path {
        &self.modules[requirement.module]
    }
}

static ENVIRONMENT: LazyLock<Option<PythonEnvironment>> = LazyLock::new(|| {
    let modules = [
        PythonRequirement::NUMPY,
        PythonRequirement::TORCH,
        PythonRequirement::TORCH_NPU,
        PythonRequirement::TRITON,
        PythonRequirement::PYPTO,
    ]
    .map(|need| need.module);
    let output =
        create_command(get_python_program()).args(["-c", PROBE_SCRIPT]).args(modules).current_dir("/").output().ok()?;
    serde_json::from_slice(&output.stdout).ok()
});

/// Returns the Python environment if it satisfies `requirements`. The error names `purpose` and all missing packages.
pub(crate) fn find_environment(
    purpose: &str,
    requirements: &[PythonRequirement],
) -> Result<&'static PythonEnvironment> {
    let is_missing = |requirement: &&PythonRequirement| {
        ENVIRONMENT.as_ref().is_none_or(|environment| !environment.modules.contains_key(requirement.module))
    };
    let (names, pip_specifiers): (Vec<_>, Vec<_>) =
        requirements.iter().filter(is_missing).map(|requirement| (requirement.name, requirement.requirement)).unzip();
    let python = get_python_program();
    let alternative_hint = "name another interpreter in `OMNI_PACK_PYTHON`";
    ENVIRONMENT.as_ref().filter(|_| names.is_empty()).ok_or_else(|| {
        let python = python.display();
        if names.is_empty() {
            anyhow!("{purpose} needs `{python}`, which does not start")
                .with_hint(format!("Install Python 3, or {alternative_hint}"))
        } else {
            let hint = format!("Run `{python} -m pip install {}`, or {alternative_hint}", pip_specifiers.join(" "));
            anyhow!("{purpose} needs `{python}` with {}", names.join(", ")).with_hint(hint)
        }
    })
}

/// The interpreter, and the directory of its packages, identified by the versions of all that is installed.
pub fn create_tools(purpose: &str, requirements: &[PythonRequirement]) -> Result<Vec<Arc<Tool>>> {
    let environment = find_environment(purpose, requirements)?;
    let identity = Digest::from_bytes(environment.versions.join("\n")).to_string();
    let create_tool = |name: &str, path: &PathBuf| {
        Arc::new(Tool { name: name.into(), identity: identity.clone(), path: path.clone() })
    };
    Ok(vec![create_tool(INTERPRETER_TOOL, &environment.interpreter), create_tool(PACKAGES_TOOL, &environment.packages)])
}

/// The interpreter, for an action that has [`create_tools`]. It reports the files that it reads as discovered inputs.
pub(crate) fn create_interpreter_command() -> Result<ChildCommand> {
    // Through the link, a virtual environment would not find its own files.
    let resolve_tool = |name| fs_err::read_link(Path::new(".tools").join(name));
    let mut command = create_command(resolve_tool(INTERPRETER_TOOL)?);
    let (tracer_directory, packages) = (std::path::absolute(TRACER_DIRECTORY)?, resolve_tool(PACKAGES_TOOL)?);
    let tracer_path = tracer_directory.join("sitecustomize.py");
    // An earlier interpreter of the action may be reading it.
    if !tracer_path.exists() {
        omni_core::files::write(&tracer_path, include_str!("trace_inputs.py"))?;
    }
    command.env("OMNI_PACK_TRACE", [DISCOVERED_INPUTS_FILE, DO_NOT_SHARE_FILE, DO_NOT_CACHE_FILE].join(":"));
    // An action's `HOME` is private, which hides what `pip install --user` put in the real one.
    command.env("PYTHONPATH", std::env::join_paths([tracer_directory, packages])?);
    command.arg("-B").env("PYTHONHASHSEED", "0").env("OPENBLAS_NUM_THREADS", "1");
    // Otherwise `import torch` loads torch_npu, which needs a device.
    command.env("TORCH_DEVICE_BACKEND_AUTOLOAD", "0");
    Ok(command)
}
