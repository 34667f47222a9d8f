//! For random graphs and edits, cached results equal those of a reference model.

use proptest::prelude::*;

use super::*;

/// An action's source value, and a bit mask of the earlier actions that it depends on.
type ModelActionSpec = (u8, u8);

proptest! {
    #![proptest_config(crate::common::create_proptest_config(8))]

    #[test]
    fn cached_results_match_the_model(
        mut specs in prop::collection::vec((0..3u8, any::<u8>()), 8),
        edits in prop::collection::vec((0..8usize, (0..3u8, any::<u8>())), 4),
    ) {
        let fixture = EngineFixture::new();
        for (index, spec) in edits {
            specs[index] = spec;
            let (graph, expected) = create_model_graph(&fixture, &specs);
            let run = fixture.run(&graph);
            let actual: Vec<String> = (0..specs.len()).map(|index| read_output_text(&run, ActionId(index))).collect();
            prop_assert_eq!(actual, expected);
            prop_assert_eq!(fixture.run(&graph).count_actions().executed_count, 0);
        }
    }
}

fn create_model_graph(fixture: &EngineFixture, specs: &[ModelActionSpec]) -> (ActionGraph, Vec<String>) {
    let mut graph = ActionGraph::default();
    let mut values: Vec<String> = Vec::new();
    for (index, (source_value, dependency_mask)) in specs.iter().enumerate() {
        let mut action = with_input(
            fixture.create_shell_action("join", "cat in/* > out"),
            "in/own",
            ActionInput::from_text(source_value.to_string()),
        );
        let mut value = String::new();
        for dependency_index in (0..index).filter(|dependency_index| dependency_mask >> dependency_index & 1 == 1) {
            action =
                with_input(action, &format!("in/{dependency_index}"), create_output_input(ActionId(dependency_index)));
            value += &values[dependency_index];
        }
        graph.add_action(action);
        values.push(format!("{value}{source_value}"));
    }
    (graph, values)
}
