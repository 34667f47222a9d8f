//! `--limit` selects the hosts that Ansible selects, or is rejected.

use omni_pack::cluster::inventory;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::common::{CommandOutput, TestContext};

const INVENTORY: &str = "\
solo
db
fd00::7
[site:children]
db
web
[web]
w3
w1
w2
[db]
d1
w1
[empty]
[racks:children]
site
edge
[edge:children]
empty
";

fn create_context() -> TestContext {
    let context = TestContext::new();
    context.write("hosts", INVENTORY);
    context.write("retry", "w2\r\n\r\n d1 \r\n");
    context.write("blank", "\n");
    context
}

/// The selected names, joined by spaces. `@` is made to refer to a file in `context`.
fn select_hosts(context: &TestContext, limit: &str) -> Result<String, String> {
    let limit = limit.replace('@', &format!("@{}", context.resolve_path("").display()));
    let hosts = inventory::load(&context.resolve_path("hosts"), &[limit]).map_err(|error| format!("{error:#}"))?;
    Ok(Vec::from_iter(hosts.into_iter().map(|host| host.name)).join(" "))
}

const SELECTIONS: &[(&str, &str)] = &[
    ("web:solo", "solo w3 w1 w2"),
    ("w1 w2", "w1 w2"),
    ("web:&db", "w1"),
    ("!w1:web", "w3 w2"),
    ("!site,", "solo db fd00::7"),
    ("db", "db"),
    ("all,!db", "solo db fd00::7 w3 w2"),
    ("fd00::7", "fd00::7"),
    ("ungrouped,!fd00::7", "solo db"),
    ("w?", "w3 w1 w2"),
    ("w[13]*", "w3 w1"),
    (r"~w[12]", "w1 w2"),
    (r"~(d|o)\d?$", "d1"),
    ("web[0]", "w3"),
    ("web[-1]", "w2"),
    ("web[0:1]", "w3 w1"),
    ("web[1:]", "w1 w2"),
    ("web[1:99]:!web[2]", "w1"),
    ("site[0]", "w3"),
    ("site[3]", "d1"),
    ("w?[1]", "w1"),
    ("@retry", "w2 d1"),
    ("@retry,!web", "d1"),
];

#[test]
fn limit_patterns_follow_ansible_semantics() {
    let context = create_context();
    for (limit, expected) in SELECTIONS {
        assert_eq!(select_hosts(&context, limit).as_deref(), Ok(*expected), "--limit {limit}");
    }
}

#[test]
fn ambiguous_or_empty_patterns_are_rejected() {
    let context = create_context();
    for (limit, expected) in [
        ("", "`--limit` is empty"),
        (" , ", "`--limit` is empty"),
        ("@blank", "is empty"),
        ("@missing", "missing"),
        ("!", "no host or group"),
        ("web:db,solo", "no host or group `web:db`"),
        ("w[1]", "no host or group `w`"),
        ("web[0-1]", "neither `[INDEX]` nor `[FIRST:LAST]`"),
        ("web[3]", "selects none of 3 hosts"),
        ("web[-4]", "selects none of 3 hosts"),
        ("web[2:0]", "selects none"),
        ("racks[0]", "does not define the order"),
        ("web[0", "not balanced"),
        ("~w[[:digit:]],", "would not match as it does in Ansible"),
        ("~w(?=1)", "not a supported regular expression"),
        ("empty", "selects no host"),
    ] {
        let message = select_hosts(&context, limit).unwrap_err();
        assert!(message.contains(expected), "--limit {limit}: {message}");
    }
    context
        .run("cluster hosts -i hosts --limit web --limit db")
        .assert_exit_code(2)
        .assert_stderr_contains("more than once");
}

/// Prints the hosts that Ansible selects for each limit in `limits.json`, or null for an error.
const ANSIBLE_SCRIPT: &str = r#"
import json
from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader
manager = InventoryManager(DataLoader(), ["hosts"])
def select_hosts(limit):
    manager.clear_caches()
    try:
        manager.subset(limit)
        selected = {host.name for host in manager.get_hosts()}
    except Exception:
        return None
    return " ".join(name for name in manager.hosts if name in selected)
print(json.dumps([select_hosts(limit) for limit in json.load(open("limits.json"))]))
"#;

#[test]
#[ignore = "needs ansible-core"]
fn ansible_selects_the_same_hosts() {
    let context = create_context();
    let names = "all ungrouped web db site racks empty solo w1 d1 fd00::7 w* a* *1 ?b [dw]1 [!w]* ~w ~.1 ~d|s ~^s.*o$";
    let names: Vec<&str> = names.split(' ').collect();
    let subscripts = ["", "", "", "", "", "[0]", "[1]", "[-1]", "[0:0]", "[1:2]", "[2:]", "[0-1]", "[:1]"];
    let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(13);
    let mut limits: Vec<String> = SELECTIONS.iter().map(|(limit, _)| (*limit).to_owned()).collect();
    for _ in 0..3000 {
        let term_count = random.random_range(1..=3);
        let parts: [&[&str]; 4] = [&["", "", "!", "&"], &names, &subscripts, &[",", ":", ":", " ", ", ", ""]];
        let parts = parts.iter().cycle().take(4 * term_count);
        limits.push(parts.map(|choices| *choices.choose(&mut random).unwrap()).collect());
    }
    context.write("limits.json", serde_json::to_string(&limits).unwrap());
    let mut python = context.create_program_command("/usr/bin/python3");
    let expected = CommandOutput::capture(python.env("LC_ALL", "C.UTF-8").args(["-c", ANSIBLE_SCRIPT]))
        .assert_success()
        .parse_json();
    let mut accepted_count = 0;
    for (limit, expected) in limits.iter().zip(expected.as_array().unwrap()) {
        if let Ok(actual) = select_hosts(&context, limit) {
            assert_eq!(*expected, actual, "--limit {limit:?}");
            accepted_count += 1;
        }
    }
    assert!(accepted_count > 500, "only {accepted_count} limits were accepted");
}
