use super::Format::{Directives, Properties, Yaml};
use super::*;

/// Each entry as `line key=text`. Writing them and reading that gives the same values.
fn read(format: Format, text: &str) -> Vec<String> {
    let entries = format.parse("f", text).unwrap();
    let values = |entries: &Entries| -> BTreeMap<_, _> {
        entries.iter().map(|(key, it)| (key.clone(), Value::Text(it.text.clone()))).collect()
    };
    let mut written = String::new();
    format.write(values(&entries).iter(), &mut written);
    assert_eq!(values(&format.parse("written", &written).unwrap()), values(&entries), "{written}");
    entries.iter().map(|(key, it)| format!("{} {key}={}", it.line, it.text)).collect()
}

#[test]
fn properties_are_read_as_java_reads_them() {
    let text = "# a=0 \\\na=1\n\n ! b\n\tb : two words \nc 3\nd\ne=x,\\\n   #y\nf=C:\\\\\n\
                g\\=h=:i\na = last\rj=\\ ";
    let expected =
        ["12 a=last", "5 b=two words", "6 c=3", "7 d=", "8 e=x,#y", "10 f=C:\\\\", "11 g\\=h=:i"];
    assert_eq!(read(Properties, text), [&expected[..], &["13 j=\\ "]].concat());
}

#[test]
fn a_directive_keeps_every_line() {
    let text = "# x y\nSave 900 1\n\n  appendfsync\talways \nsave 300 10\nlogfile \"\"";
    let expected = ["4 appendfsync=always", "6 logfile=\"\"", "5 save=900 1\nsave 300 10"];
    assert_eq!(read(Directives, text), expected);
}

#[test]
fn yaml_is_flattened_and_keeps_its_types() {
    let text = "---\n# x\na: 1 # y\nb: '1'\nc: 'off'\nd: \"info\"\ne:\nf:\n  g: True\n  h: {i: 0.50}\n\
                f-2:\n  - x\n  - http://y\nj: |\n  one\n  two\n";
    let expected = [
        "3 a=1",
        "4 b=\"1\"",
        "5 c=\"off\"",
        "6 d=info",
        "11 f-2=[x, \"http://y\"]",
        "9 f:g=true",
        "10 f:h:i=0.50",
        "14 j=\"one\\ntwo\\n\"",
    ];
    assert_eq!(read(Yaml, text), expected);
    let entries = Yaml.parse("f", text).unwrap();
    assert_eq!(
        ["c", "f-2"].map(|key| entries[key].argument.clone().unwrap()),
        ["off", "x,http://y"]
    );
    assert!(read(Yaml, "# nothing\n").is_empty());
}

#[test]
fn what_cannot_be_read_is_refused_at_its_line() {
    let many: String = (0..999).map(|index| format!("k{index}=1\n")).collect();
    for (format, text, said) in [
        (Yaml, "a: 1\nb: 2\na: 3", "f:3: `a` appears twice"),
        (Yaml, "a: &x 1\nb: *x", "f:2: aliases and tags"),
        (Yaml, "a: 1\n---\na: 2", "f:3: expected one document"),
        (Yaml, "a=1", "f:1: expected lines of `key: value`"),
        (Yaml, "a: 1\nb: c: d\n", "f:2: "),
        (Yaml, &format!("a: {}{}", "[".repeat(99), "]".repeat(99)), "f:1: it nests more than 16"),
        (Directives, "a 1\nappendfsync=no", "f:2: expected a name, a space and a value"),
        (Properties, &many, "f:257: there are more than 256 keys"),
        (Properties, &format!("\na={}", "x".repeat(20_000)), "f:2: a key or a value has at most"),
        (Properties, "a\0=\0b\0", "f:1: a NUL byte"),
    ] {
        let error = format.parse("f", text).unwrap_err().to_string();
        assert!(error.starts_with(said), "{error}");
    }
}
