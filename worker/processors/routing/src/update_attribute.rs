//! UpdateAttribute.

use std::collections::HashMap;
use std::ops::Range;

use flumen_expression::{Bound, BoundCondition, Condition, JavaRegex, Scope, Template};
use flumen_model::{Batch, Name};
use flumen_processor::*;
use indexmap::IndexMap;

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "UpdateAttribute",
    summary: "Sets and deletes attributes, always or by rules, and can remember values from one FlowFile to the next.",
    details: r#"Every expression sees the FlowFile as it arrived, not the values that are set beside it. A FlowFile on which one fails is quarantined with the reason. `uuid` cannot be changed.

`Rules` take the place of NiFi's advanced tab. A matching rule's values override the dynamic properties and those of earlier rules:

```yaml
type: UpdateAttribute
dynamic: { tier: standard }
properties:
  Rules:
    - name: large
      when: ["${amount:gt(900)}", "${country:equals('DE')}"]
      set: { tier: review }
```

With state, `${getStateValue('name')}` is the value that was last set under that name. The processor then runs once in the whole cluster, and its state is saved with the FlowFiles, so `set state fail` is never taken and need not be connected."#,
    input: Input::Required,
    properties: Settings::specs,
    dynamic: Some("An attribute to set: its name, and its value with any expressions."),
    relationships: RELATIONSHIPS,
    writes: &[(MATCHED_RULE, "The name of the last rule that was applied.")],
    build,
};

const MATCHED_RULE: &str = "UpdateAttribute.matchedRule";

relationships! {
    SUCCESS = "success": "The updated FlowFiles.";
    STATE_FAILED = "set state fail": "Exists only with state, and is never taken.";
}

choices! {
    enum Memory {
        /// Each FlowFile stands alone.
        None = "Do not store state",
        /// Remembers the last value of each attribute that it sets.
        Kept = "Store state locally",
    }
}

choices! {
    enum Policy {
        /// All of them are applied to the one FlowFile.
        Original = "USE_ORIGINAL" | "use original",
        /// Each is applied to a copy of its own.
        Clone = "USE_CLONE" | "use clone",
    }
}

properties! {
    struct Rule {
        /// Names the rule in `UpdateAttribute.matchedRule`.
        "name" name: String,
        /// One condition, or several that must all be true.
        "when" when: Vec<Condition>,
        /// The attributes to set.
        "set" set: IndexMap<String, Template>,
    }
}

properties! {
    struct Settings {
        /// A regex. The attributes that the FlowFile arrived with and whose whole name matches are deleted.
        "Delete Attributes Expression" delete: Option<Computed<JavaRegex>>,
        /// Attributes to set under conditions.
        "Rules" rules: Option<Vec<Fields<Rule>>>,
        /// What happens when several rules match.
        "FlowFile Policy" policy: Policy = "use original",
        /// Whether to remember values.
        "Store State" memory: Memory = "Do not store state",
        /// What `getStateValue` gives before a value has been set. Required with state.
        "Stateful Variables Initial Value" initial: Option<String>,
        /// Has no effect, since equal values are shared anyway.
        "Cache Value Lookup Cache Size" _cache_size: u64 = "100",
    }
}

struct UpdateAttribute {
    always: Vec<(String, Template)>,
    rules: Vec<Fields<Rule>>,
    policy: Policy,
    delete: Option<Computed<JavaRegex>>,
    /// Present exactly with state.
    initial: Option<String>,
}

fn build(setup: &mut Setup) -> Option<Processor> {
    let (settings, always) = (setup.properties::<Settings>(), setup.dynamic::<Template>());
    let Settings { delete, rules, policy, memory, initial, .. } = settings?;
    let stateful = memory == Memory::Kept;
    setup.set_presence(STATE_FAILED, if stateful { Presence::Optional } else { Presence::Omitted });
    if stateful && initial.is_none() {
        return setup.invalid("Stateful Variables Initial Value", "is required to store state");
    }
    if setup.dynamic_names().any(|name| name == "uuid") {
        setup.warn(Place::Dynamic("uuid".to_owned()), "`uuid` cannot be changed");
    }
    let (rules, initial) = (rules.unwrap_or_default(), initial.filter(|_| stateful));
    Some(Processor::transform(UpdateAttribute { always: always?, rules, policy, delete, initial }).stateful(stateful))
}

impl Transform for UpdateAttribute {
    fn transform(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        out.route_all(SUCCESS);
        let mut deleted = HashMap::new();
        if let Some(initial) = &self.initial {
            let mut state = cx.state();
            let names =
                self.always.iter().map(|(name, _)| name).chain(self.rules.iter().flat_map(|rule| rule.set.keys()));
            names.for_each(|name| _ = state.entry(name.clone()).or_insert_with(|| initial.clone()));
            for row in 0..input.len() {
                let values =
                    self.update_rows(input, row..row + 1, &Scope::new(input).with_state(&*state), &mut deleted, out);
                state.extend(values);
            }
        } else if !self.update_columns(input, out)? {
            self.update_rows(input, 0..input.len(), &Scope::new(input), &mut deleted, out);
        }
        deleted.into_iter().for_each(|(name, rows)| out.remove(name, Some(rows)));
        Ok(())
    }
}

fn blame(name: &str, error: impl std::fmt::Display) -> Error {
    Error::failed(format!("`{name}`: {error}"))
}

/// Values to set. The first has no name or conditions, and stands for the dynamic properties.
struct BoundRule<'a> {
    name: &'a str,
    when: Vec<BoundCondition<'a>>,
    set: Vec<(&'a str, Bound<'a>)>,
}

/// What one FlowFile, or one copy of it, gets.
type Update<'a> = IndexMap<&'a str, String>;

impl UpdateAttribute {
    /// Updates all rows at once, if they are all treated alike.
    fn update_columns(&self, input: &Batch, out: &mut Verdicts) -> Result<bool, Error> {
        let mut doomed = Vec::new();
        match self.delete.as_ref().map(Computed::as_constant) {
            _ if !self.rules.is_empty() => return Ok(false),
            Some(None) => return Ok(false),
            Some(Some(regex)) => doomed = matching(input, regex)?,
            None => {}
        }
        if self.always.iter().any(|(name, _)| doomed.iter().any(|doomed| **doomed == **name)) {
            return Ok(false);
        }
        doomed.into_iter().for_each(|name| out.remove(name, None));
        let scope = Scope::new(input);
        for (name, template) in &self.always {
            let (column, failures) = template.column(&scope);
            out.set_column(name.as_str(), column);
            failures.into_iter().for_each(|(row, error)| out.error(row, &blame(name, error)));
        }
        Ok(true)
    }

    /// Gives the values to remember, if there is state.
    fn update_rows<'a>(
        &'a self,
        input: &Batch,
        rows: Range<usize>,
        scope: &'a Scope<'a>,
        deleted: &mut HashMap<Name, Vec<u32>>,
        out: &mut Verdicts,
    ) -> Vec<(String, String)> {
        let bind = |(name, template): (&'a String, &'a Template)| (name.as_str(), template.bind(scope));
        let set = self.always.iter().map(|(name, template)| bind((name, template))).collect();
        let mut rules = vec![BoundRule { name: "", when: Vec::new(), set }];
        rules.extend(self.rules.iter().map(|rule| BoundRule {
            name: &rule.name,
            when: rule.when.iter().map(|condition| condition.bind(scope)).collect(),
            set: rule.set.iter().map(bind).collect(),
        }));
        let mut delete = self.delete.as_ref().map(|regex| regex.bind(scope));
        let mut remembered = Vec::new();
        let mut update_row = |row: usize, out: &mut Verdicts| -> Result<(), Error> {
            let flowfile = input.flowfile(row);
            let mut doomed =
                delete.as_mut().map(|regex| matching(input, regex.get(row)?)).transpose()?.unwrap_or_default();
            doomed.retain(|name| flowfile.attribute(name).is_some());
            for (index, update) in self.updates(&mut rules, row)?.into_iter().enumerate() {
                let kept = update.iter().filter(|(name, _)| !doomed.iter().any(|doomed| **doomed == ***name));
                if index == 0 {
                    kept.for_each(|(name, value)| out.set(row, name, value));
                    doomed.iter().for_each(|name| deleted.entry(name.clone()).or_default().push(row as u32));
                } else {
                    let mut copy = out.child(row, SUCCESS, |content| content.append(flowfile.content()))?;
                    kept.for_each(|(name, value)| _ = copy.set(name, value));
                    doomed.iter().for_each(|name| _ = copy.remove(name.clone()));
                }
                let lasting = update.into_iter().filter(|(name, _)| self.initial.is_some() && *name != MATCHED_RULE);
                remembered.extend(lasting.map(|(name, value)| (name.to_owned(), value)));
            }
            Ok(())
        };
        for row in rows {
            update_row(row, out).unwrap_or_else(|error| out.error(row, &error));
        }
        remembered
    }

    /// The update of the FlowFile itself, then those of its copies.
    fn updates<'a>(&self, rules: &mut [BoundRule<'a>], row: usize) -> Result<Vec<Update<'a>>, Error> {
        let mut applied = vec![vec![0]];
        'rules: for (index, rule) in rules.iter_mut().enumerate().skip(1) {
            for condition in &mut rule.when {
                if !condition.test(row).map_err(|error| blame(rule.name, error))? {
                    continue 'rules;
                }
            }
            if self.policy == Policy::Clone && applied[0].len() > 1 {
                applied.push(vec![0, index]);
            } else {
                applied[0].push(index);
            }
        }
        let evaluate = |indexes: Vec<usize>| {
            let mut update = Update::new();
            if let [_, .., last] = indexes[..] {
                update.insert(MATCHED_RULE, rules[last].name.to_owned());
            }
            // From the last, so that a value that is overridden is not evaluated.
            for index in indexes.into_iter().rev() {
                for (name, value) in &mut rules[index].set {
                    if !update.contains_key(name) {
                        update.insert(name, value.text(row).map_err(|error| blame(name, error))?.to_owned());
                    }
                }
            }
            Ok(update)
        };
        applied.into_iter().map(evaluate).collect()
    }
}

fn matching(input: &Batch, regex: &JavaRegex) -> Result<Vec<Name>, Error> {
    let test = |name: &Name| regex.matches(name).map(|matches| matches.then(|| name.clone())).transpose();
    Ok(input.columns().filter_map(|(name, _)| test(name)).collect::<Result<_, _>>()?)
}
