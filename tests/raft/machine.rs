//! The replicated state: registers, a set, and each client's last answer.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Operation {
    Read { key: String },
    Write { key: String, value: String },
    Cas { key: String, expected: Option<String>, value: String },
    Add { member: String },
    Members,
}

impl Operation {
    pub fn is_read(&self) -> bool {
        matches!(self, Self::Read { .. } | Self::Members)
    }
}

/// A client has one command under way at a time, and numbers them upwards.
#[derive(Clone, Serialize, Deserialize)]
pub struct Command {
    pub client: String,
    pub serial: u64,
    pub operation: Operation,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Machine {
    registers: BTreeMap<String, String>,
    set: BTreeSet<String>,
    /// How many changes have been made.
    revision: u64,
    sessions: BTreeMap<String, (u64, Value)>,
}

impl Machine {
    /// None for a command that its client has given up on and moved past.
    pub fn apply(&mut self, command: &Command, deduplicate: bool) -> Option<Value> {
        if let Some((serial, answer)) = self.sessions.get(&command.client)
            && deduplicate
            && command.serial <= *serial
        {
            return (command.serial == *serial).then(|| answer.clone());
        }
        let answer = self.execute(&command.operation);
        self.sessions.insert(command.client.clone(), (command.serial, answer.clone()));
        Some(answer)
    }

    /// A read gives what it read, and a mutation whether it took effect.
    pub fn execute(&mut self, operation: &Operation) -> Value {
        match operation {
            Operation::Read { key } => return json!(self.registers.get(key)),
            Operation::Members => return json!(self.set),
            Operation::Cas { key, expected, .. }
                if self.registers.get(key) != expected.as_ref() =>
            {
                return json!(false);
            }
            Operation::Write { key, value } | Operation::Cas { key, value, .. } => {
                self.registers.insert(key.clone(), value.clone());
            }
            Operation::Add { member } => {
                self.set.insert(member.clone());
            }
        }
        self.revision += 1;
        json!(true)
    }

    pub fn dump(&self) -> Value {
        json!({ "registers": self.registers, "set": self.set, "revision": self.revision })
    }
}
