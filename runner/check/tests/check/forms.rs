//! Reading history files.

use faultgate_check::{History, Model};
use faultgate_corpus::record::Outcome;
use faultgate_corpus::{Rng, Seed};
use serde_json::json;

use crate::{broken, check_text, events};

const JSON_LINES: &str = r#"{"process":0,"type":"invoke","f":"cas","value":[null,1],"at":"1s"}

{"process":"nemesis","type":"info","f":"start"}
{"process":0,"type":"ok","f":"cas","value":[null,1]}
"#;
const JSON_ARRAY: &str = r#"[ {"process": 0, "type": "invoke",
   "f": "cas", "value": [null, 1]},

  {"process": 0, "type": "ok", "f": "cas", "value": [null, 1]} ]
"#;
const EDN: &str = r#"({:process 0 :type :invoke, :f :cas :value [nil 1N]} ; a comment ]
 {:process :nemesis, :type :info, :value {[1 2] #{"n\"1}" \} \é}, :at #inst "2020"}}
 #_{:process 5}
 #jepsen.history.Op{:f :cas, :type :ok, :process 0, :value (nil +1), :error [##Inf 1/2]})
"#;
const BARE_EDN: &str = "{:process 0, :type :invoke, :f :cas, :value [nil 1]}\n\n
{:process 0, :type :ok, :f :cas, :value [nil 1]}";
const LOG: &str = "INFO  jepsen.util - 0\t:invoke\t:cas\t[nil 1]
INFO  jepsen.core - Worker 0 starting
INFO  jepsen.util - :nemesis\t:info\t:start\t\"Cut off
2024-01-01 10:00:00,1{GMT}\tINFO\t[jepsen worker 0] jepsen.print: 0   :ok  :cas  [nil 1]  slow (
";
const BARE_LOG: &str = "0\t:invoke\t:cas\t[nil 1]\n\n\n0\t:ok\t:cas\t[nil 1]\n";
const SAMPLES: [&str; 6] = [JSON_LINES, JSON_ARRAY, EDN, BARE_EDN, LOG, BARE_LOG];

#[test]
fn every_form_gives_the_same_events_and_their_lines() {
    for sample in SAMPLES {
        for text in [sample.into(), format!("\u{feff}{}", sample.replace('\n', "\r\n"))] {
            let history = History::parse(&text).unwrap();
            assert_eq!(history.events(), events("0 did cas [null,1]"), "{text}");
            assert_eq!([history.line(0), history.line(1)], [1, 4], "{text}");
        }
    }
}

#[test]
fn edn_values_keep_their_identity() {
    let text = r#"{:process 0 :type :invoke :f :write :key 7
        :value [#{2 1} "\u00e9\ud83d\ude00\n" -1.5 18446744073709551617 true]}"#;
    let history = History::parse(text).unwrap();
    assert_eq!(history.events()[0].key.as_deref(), Some("7"));
    let expected = json!([[1, 2], "é😀\n", -1.5, "18446744073709551617", true]);
    assert_eq!(history.events()[0].value, expected);
}

#[test]
fn bad_input_names_its_line_and_cause() {
    let deep = "[".repeat(100_000);
    for (text, message) in [
        ("", "line 1: this is no history"),
        ("; nothing", "line 1: this is no history"),
        ("Dear reader,\n1 thing more", "line 1: this is no history"),
        ("{\"a\": 1}", "line 1: the event has no `process`"),
        ("[1 2]", "line 1: expected an event"),
        (&JSON_LINES[..JSON_LINES.len() - 5], "line 4: the event that starts here is not JSON"),
        (&JSON_LINES.replace("\"ok", "\"okay"), "line 4: `type` must be"),
        (&JSON_LINES.replace("nemesis", "c1"), "line 3: `process` must be"),
        (&JSON_LINES.replace("invoke", "ok"), "line 1: process 0 completes"),
        (&JSON_LINES.replace("cas", "write").replace("value", "val"), "has no `value`"),
        (&JSON_LINES.replace("cas", "add"), "model set has it"),
        (&JSON_ARRAY.replace(" ]", ""), "line 4: the array is never closed"),
        (&JSON_ARRAY.repeat(2), "line 5: there is more text"),
        (&EDN.replace("})", "}"), "line 1: this `(` is never closed"),
        (&BARE_EDN.replace(":f", ":type"), "line 1: the map has `type` twice"),
        (&BARE_LOG[..BARE_LOG.len() - 8], "line 4: expected a process, a type"),
        (&deep, "nest more than 128"),
        (&"#_".repeat(100_000), "nest more than 128"),
        (&format!("{{\"a\":{deep}"), "recursion limit"),
    ] {
        let error = check_text(text, Model::KeyValue).unwrap_err();
        assert!(error.contains(message), "{error:?} lacks {message:?}");
    }
}

#[test]
fn damaged_files_are_refused_or_judged_without_a_panic() {
    let rng = &mut Rng::new(Seed(1));
    let marks: Vec<_> = "\"\\#_{}[]();:, \n\u{e9}0u".chars().collect();
    let mut refused = 0;
    for _ in 0..20_000 {
        let mut text: Vec<_> = rng.pick(&SAMPLES).chars().collect();
        for _ in 0..rng.within(1..=3) {
            let at = rng.below(text.len() as u64) as usize;
            text[at] = *rng.pick(&marks);
            text.truncate(if rng.chance(1, 4) { at + 1 } else { text.len() });
        }
        refused += check_text(&String::from_iter(text), Model::KeyValue).map_or(1, |_| 0);
    }
    assert!(refused > 10_000, "{refused}");
}

#[test]
fn a_history_without_client_operations_is_valid() {
    for text in ["[]", "[{:process :nemesis, :type :info, :f :start}]"] {
        assert_eq!(check_text(text, Model::CasRegister), Ok(Outcome::Holds));
    }
}

#[test]
fn a_read_of_null_says_nothing_only_in_knossos_histories() {
    let lost = events("0 did write 1; 0 did read null");
    let keyed = events("0 did write@k 1; 0 did read@k null");
    let lines: String = lost.iter().map(|event| format!("{}\n", json!(event))).collect();
    assert_eq!(check_text(&json!(lost).to_string(), Model::CasRegister), Ok(Outcome::Holds));
    broken(check_text(&json!(lost).to_string(), Model::CasRegisterStrict).unwrap());
    broken(check_text(&json!(keyed).to_string(), Model::CasRegister).unwrap());
    broken(check_text(&lines, Model::CasRegister).unwrap());
}

#[test]
fn a_set_is_listed_by_read_unless_there_is_a_members() {
    let set = |script| check_text(&json!(events(script)).to_string(), Model::Set);
    assert_eq!(set("0 did add 1; 0 did read [1]"), Ok(Outcome::Holds));
    assert_eq!(broken(set("0 did add 1; 0 did read []").unwrap()).symptom, "lost write");
    assert_eq!(set("0 did add 1; 0 did read 5; 0 did members [1]"), Ok(Outcome::Holds));
    assert!(set("0 did add 1; 0 did remove 1").unwrap_err().contains("no operation `remove`"));
}

#[test]
fn a_lone_carriage_return_ends_a_log_line_and_a_comment() {
    for sample in SAMPLES {
        let history = History::parse(&sample.replace('\n', "\r")).unwrap();
        assert_eq!(history.events(), events("0 did cas [null,1]"), "{sample}");
    }
}
