//! Cache hits and misses, corruption, and garbage collection.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use omni_core::digest::Digest;
use omni_exec::{ActionCounts, ActionStatus, Blob, DO_NOT_CACHE_FILE, InputTree, RetentionPolicy, Tool};

use super::*;

fn create_compile_link_graph(fixture: &EngineFixture, source: &str) -> ActionGraph {
    create_graph([
        with_input(
            fixture.create_shell_action("compile", "echo compile >> $T/trace; grep -v '^#' in > out"),
            "in",
            ActionInput::from_text(source),
        ),
        with_input(
            fixture.create_shell_action("link", "echo link >> $T/trace; echo linking; cat in in > out"),
            "in",
            create_output_input(FIRST_ACTION),
        ),
    ])
}

fn overwrite_keeping_mtime(path: &Path, bytes: &[u8]) {
    let modified = path.metadata().unwrap().modified().unwrap();
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o644)).unwrap();
    std::fs::write(path, bytes).unwrap();
    std::fs::File::open(path).unwrap().set_modified(modified).unwrap();
}

#[test]
fn second_run_hits_cache_and_keeps_log() {
    let fixture = EngineFixture::new();
    fixture.run(&create_compile_link_graph(&fixture, "a\n"));
    let run = fixture.run(&create_compile_link_graph(&fixture, "a\n"));
    assert_eq!(run.count_actions(), ActionCounts { cached_count: 2, ..ActionCounts::default() });
    assert_eq!(fixture.read_trace(), ["compile", "link"]);
    assert_eq!(read_output_text(&run, SECOND_ACTION), "a\na\n");
    assert_eq!(run.read_log(SECOND_ACTION).unwrap(), "linking\n");
}

#[test]
fn unchanged_output_does_not_rerun_dependents() {
    let fixture = EngineFixture::new();
    fixture.run(&create_compile_link_graph(&fixture, "a\n"));
    fixture.run(&create_compile_link_graph(&fixture, "# a comment\na\n"));
    assert_eq!(fixture.read_trace(), ["compile", "link", "compile"]);
}

#[test]
fn consumer_key_covers_only_consumed_subdirectory() {
    let fixture = EngineFixture::new();
    for unrelated_text in ["1", "2"] {
        let producer = fixture.create_shell_action(
            "make",
            &format!("mkdir -p out/a out/a-b; echo x > out/a/x; echo {unrelated_text} > out/a-b/y"),
        );
        let consumer = with_input(
            fixture.create_shell_action("take", "ls in >> $T/trace; cp in/x out"),
            "in",
            ActionInput::Output(FIRST_ACTION, "out/a".into()),
        );
        fixture.run(&create_graph([producer, consumer]));
    }
    assert_eq!(fixture.read_trace(), ["x"]);
}

#[test]
fn duplicate_actions_execute_once() {
    let fixture = EngineFixture::new();
    let action = fixture.create_shell_action("one", "echo ran >> $T/trace; sleep 0.1; echo x > out");
    let duplicate_action = Action { label: "two".into(), ..action.clone() };
    let graph = create_graph([
        action,
        duplicate_action,
        with_input(fixture.create_shell_action("user", "cp in out"), "in", create_output_input(SECOND_ACTION)),
    ]);
    let run = fixture.run(&graph);
    assert_eq!(fixture.read_trace(), ["ran"]);
    assert_eq!(run[SECOND_ACTION].duplicate_of, Some(FIRST_ACTION));
    assert_eq!(run.count_actions(), ActionCounts { executed_count: 2, ..ActionCounts::default() });
    assert_eq!(read_output_text(&run, ActionId(2)), "x\n");
    assert_eq!(fixture.run(&graph).count_actions(), ActionCounts { cached_count: 2, ..ActionCounts::default() });
}

#[test]
fn explain_reports_changed_key_fields() {
    let fixture = EngineFixture::new();
    let create_tree = |header: &str| {
        ActionInput::InputTree(InputTree::new(
            [("a.h", header), ("b.h", "b")].map(|(name, text)| (name.into(), Blob::new(text))).into(),
        ))
    };
    let create_tools = |identity: &str, path: &str| {
        vec![Arc::new(Tool { name: "cc".into(), identity: identity.into(), path: path.into() })]
    };
    let mut action = with_input(fixture.create_shell_action("compile", "echo x > out"), "src", create_tree("a"));
    action.tools = create_tools("8.1", "/bin/sh");
    let mut explain_change = |modify_action: &dyn Fn(&mut Action)| {
        modify_action(&mut action);
        fixture.run_action(action.clone())[FIRST_ACTION].explanation.clone().unwrap_or("cached".into())
    };
    assert_eq!(explain_change(&|_| ()), "the cache has no previous run of this action");
    assert_eq!(
        explain_change(&|action| drop(action.inputs.insert("src".into(), create_tree("A")))),
        "input `src/a.h` changed"
    );
    assert_eq!(explain_change(&|action| action.tools = create_tools("8.1", "/bin/cat")), "cached");
    assert_eq!(explain_change(&|action| action.tools = create_tools("8.2", "/bin/cat")), "tool `cc` changed");
    assert_eq!(explain_change(&|action| action.argv.push("-O2".into())), "argument `-O2` is new");
    assert_eq!(explain_change(&|action| drop(action.env.remove("T"))), "variable `T` was removed");
    assert_eq!(
        explain_change(&|action| drop(action.platform.insert("arch".into(), "x".into()))),
        "platform property `arch` is new"
    );
    assert_eq!(explain_change(&|action| action.timeout *= 2), "cached");
}

#[test]
fn corrupt_cache_file_causes_miss() {
    let corruptions: [fn(&Path); 3] = [
        |path| std::fs::remove_file(path).unwrap(),
        |path| overwrite_keeping_mtime(path, &std::fs::read(path).unwrap()[..1]),
        |path| {
            let mut bytes = std::fs::read(path).unwrap();
            let index = bytes.len() * 3 / 4;
            bytes[index] ^= 1;
            overwrite_keeping_mtime(path, &bytes);
        },
    ];
    let fixture = EngineFixture::new();
    let graph = create_compile_link_graph(&fixture, "a\n");
    fixture.run(&graph);
    let files = [fixture.list_cache_files("blobs"), fixture.list_cache_files("results")].concat();
    assert_eq!(files.len(), 5);
    for (corrupt_file, file) in
        corruptions.iter().flat_map(|corrupt_file| files.iter().map(move |file| (corrupt_file, file)))
    {
        // Wait for the file system clock to advance.
        std::thread::sleep(Duration::from_millis(12));
        corrupt_file(file);
        let run = fixture.run(&graph);
        assert_eq!(
            run.count_actions(),
            ActionCounts { executed_count: 1, cached_count: 1, ..ActionCounts::default() },
            "{}",
            file.display()
        );
        assert_eq!(read_output_text(&run, SECOND_ACTION), "a\na\n");
    }
}

#[test]
fn copy_rejects_corrupt_blob() {
    let fixture = EngineFixture::new();
    let run = fixture.run_action(fixture.create_shell_action("make", "echo good > out"));
    overwrite_keeping_mtime(&fixture.list_cache_files("blobs")[0], b"evil\n");
    let error = run.copy_output(FIRST_ACTION, "out", &fixture.context.resolve_path("dist/package")).unwrap_err();
    assert!(error.to_string().contains("corrupt"), "{error}");
    assert_eq!(std::fs::read_dir(fixture.context.resolve_path("dist")).unwrap().count(), 0);
    assert_eq!(
        read_output_text(&fixture.run_action(fixture.create_shell_action("make", "echo good > out")), FIRST_ACTION),
        "good\n"
    );
}

#[test]
fn copied_cache_hits() {
    let fixture = EngineFixture::new();
    let graph = create_compile_link_graph(&fixture, "a\n");
    fixture.run(&graph);
    let other_fixture = EngineFixture::new();
    other_fixture.context.copy_path(fixture.context.get_cache_directory(), other_fixture.context.get_cache_directory());
    assert_eq!(other_fixture.run(&graph).count_actions().cached_count, 2);
}

#[test]
fn uncacheable_results_are_not_stored() {
    let fixture = EngineFixture::new();
    let marked_action = fixture.create_shell_action("marked", &format!("echo x > out; : > {DO_NOT_CACHE_FILE}"));
    let graph = create_graph([
        Action { cacheable: false, ..fixture.create_shell_action("device", "echo x > out") },
        marked_action,
    ]);
    for _ in 0..2 {
        let run = fixture.run(&graph);
        assert_eq!(run.count_actions().executed_count, 2);
        assert_eq!(read_output_text(&run, SECOND_ACTION), "x\n");
    }
}

#[test]
fn concurrent_builds_share_a_cache() {
    let fixture = EngineFixture::new();
    let mut graph = create_graph(
        (0..12).map(|index| fixture.create_shell_action("part", &format!("echo {} > out # {index}", index % 3))),
    );
    let join = (0..12).fold(fixture.create_shell_action("join", "cat in/* > out"), |join, index| {
        with_input(join, &format!("in/{index:02}"), create_output_input(ActionId(index)))
    });
    let join = graph.add_action(join);
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| assert_eq!(read_output_text(&fixture.run(&graph), join), "0\n1\n2\n".repeat(4)));
        }
    });
    assert_eq!(fixture.run(&graph).count_actions().cached_count, 13);
}

#[test]
fn gc_evicts_least_recently_used_results() {
    let fixture = EngineFixture::new();
    let create_large_action =
        |name: &str| fixture.create_shell_action(name, "echo $0 > out; head -c 100000 /dev/zero >> out");
    fixture.run(&create_graph([create_large_action("used"), create_large_action("unused")]));
    for record in fixture.list_cache_files("results") {
        std::fs::File::open(record).unwrap().set_modified(SystemTime::now() - Duration::from_secs(7200)).unwrap();
    }
    fixture.run_action(create_large_action("used"));

    assert_eq!(fixture.context.run("cache stats --json").assert_success().parse_json()["results"], 2);
    assert_eq!(fixture.context.run("cache gc --json").assert_success().parse_json()["removed_results"], 0);
    fixture.context.run("cache gc --max-size 150K").assert_success().assert_stdout_contains("Removed 1 results");
    assert_eq!(fixture.list_cache_files("blobs").len(), 1);
    let run = fixture.run(&create_graph([create_large_action("used"), create_large_action("unused")]));
    assert_eq!(
        (&run[FIRST_ACTION].status, &run[SECOND_ACTION].status),
        (&ActionStatus::Cached, &ActionStatus::Executed)
    );
    drop(run);
    assert_eq!(fixture.context.run("cache gc --max-size 0 --json").assert_success().parse_json()["kept"]["bytes"], 0);
    fixture.context.run("cache gc --max-size 20").assert_exit_code(2).assert_stderr_contains("a number and a unit");
}

#[test]
fn gc_waits_for_a_running_build() {
    let fixture = EngineFixture::new();
    let run = fixture.run_action(fixture.create_shell_action("make", "echo x > out"));
    let (sender, wait_receiver) = std::sync::mpsc::channel();
    std::thread::scope(|scope| {
        let empty_policy = RetentionPolicy { max_bytes: 0, max_age: Duration::ZERO, min_age: Duration::ZERO };
        let cache = fixture.open_cache();
        let gc = scope.spawn(move || cache.collect_garbage(empty_policy, || sender.send(()).unwrap()).unwrap());
        wait_receiver.recv().unwrap();
        assert_eq!(read_output_text(&run, FIRST_ACTION), "x\n");
        drop(run);
        assert_eq!(gc.join().unwrap().removed_result_count, 1);
    });
}

#[test]
fn memo_detects_edit_with_same_size_and_mtime() {
    let fixture = EngineFixture::new();
    let (cache, path) = (fixture.open_cache(), fixture.context.resolve_path("compiler"));
    fixture.context.write("compiler", "one");
    wait_until("the memo is stored", || {
        assert_eq!(omni_exec::get_cached_file_digest(&cache, &path).unwrap(), Digest::from_bytes("one"));
        !fixture.list_cache_files("memos").is_empty()
    });
    let memoized_digest: Digest =
        omni_exec::memoize(&cache, "file digest", &[&path], || panic!("computed again")).unwrap();
    assert_eq!(memoized_digest, Digest::from_bytes("one"));
    overwrite_keeping_mtime(&path, b"two");
    assert_eq!(omni_exec::get_cached_file_digest(&cache, &path).unwrap(), Digest::from_bytes("two"));
}
