//! `check` and `plan`, which need nothing but the flow's files.

use clap::Args;
use flumen_flow::Secrets;
use flumen_storage::{Shard, Spread};
use serde_json::{Value, json};

use crate::exit::{Exit, Outcome, WrongUsage};
use crate::flow_file::{FlowFile, compile, tally};
use crate::output::{Output, counted, table};

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    flow: FlowFile,
}

impl Check {
    pub fn run(self, output: Output) -> Outcome {
        let bundle = self.flow.read()?;
        let compiled = compile(&bundle, Secrets::Unknown);
        let (diagnostics, is_valid) = (&compiled.diagnostics, compiled.is_valid());
        let as_json = || {
            let located: Vec<_> = diagnostics.iter().map(|diagnostic| self.flow.locate(diagnostic)).collect();
            json!({ "valid": is_valid, "diagnostics": located })
        };
        let as_text = || match (self.flow.explain(&bundle, diagnostics), if is_valid { "valid" } else { "invalid" }) {
            (explained, _) if explained.is_empty() => "The flow is valid.".to_owned(),
            (explained, verdict) => format!("{explained}\nThe flow is {verdict}: {}.", tally(diagnostics)),
        };
        output.print(as_json, as_text)?;
        Ok(if is_valid { Exit::Done } else { Exit::Invalid })
    }
}

#[derive(Args)]
pub struct Plan {
    #[command(flatten)]
    flow: FlowFile,
    /// Plan an invalid flow too
    #[arg(long)]
    allow_invalid: bool,
}

/// As JSON and as text.
fn spread(shard: &Shard) -> (&'static str, &'static str) {
    match shard.spread() {
        Spread::Everywhere => ("everywhere", "every worker"),
        Spread::Single => ("single", "one worker"),
        Spread::Partitioned => ("partitioned", "one worker per partition"),
    }
}

impl Plan {
    pub fn run(self, output: Output) -> Outcome {
        let bundle = self.flow.read()?;
        let compiled = compile(&bundle, Secrets::Unknown);
        self.flow.vet(&bundle, &compiled.diagnostics, self.allow_invalid)?;
        let flow = compiled.flow.ok_or_else(|| WrongUsage("no part of the flow can be planned".to_owned()))?;
        let plan = flumen_coordinator::plan(&flow);
        let as_json = || {
            let shards = plan.shards.iter().map(|shard| json!({ "members": shard.members, "spread": spread(shard).0 }));
            let cuts = plan.cuts.iter().map(|cut| json!({ "connection": cut.connection, "reason": cut.reason }));
            let loops = plan.loops.iter().map(|part| json!({ "connections": part.connections }));
            json!({ "name": flow.name, "shards": Value::from_iter(shards), "cuts": Value::from_iter(cuts), "loops": Value::from_iter(loops) })
        };
        let as_text = || {
            let shards = plan
                .shards
                .iter()
                .zip(1..)
                .map(|(shard, n)| [n.to_string(), spread(shard).1.to_owned(), shard.members.join(", ")]);
            let mut parts = vec![
                format!("{}: {}\n", flow.name, counted(plan.shards.len(), "shard")),
                table([">SHARD", "RUNS ON", "COMPONENTS"], shards),
            ];
            if !plan.cuts.is_empty() {
                parts.push(table(
                    ["CUT", "WHY"],
                    plan.cuts.iter().map(|cut| [cut.connection.clone(), cut.reason.clone()]),
                ));
            }
            parts.extend(plan.loops.iter().map(|part| format!("Loop: {}\n", part.connections.join(", "))));
            parts.join("\n")
        };
        output.print(as_json, as_text)?;
        Ok(Exit::Done)
    }
}
