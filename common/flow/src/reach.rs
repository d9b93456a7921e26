//! Warns about places that FlowFiles can never reach, or never leave.

use flumen_processor::Input;

use crate::diagnostic::Report;
use crate::outline::Outline;
use crate::{Flow, NodeKind};

pub(crate) fn check(flow: &Flow, outline: &Outline, report: &Report) {
    let mut targets = vec![Vec::new(); flow.nodes.len()];
    let mut is_fed = vec![false; flow.nodes.len()];
    for connection in &flow.connections {
        targets[connection.from].push(connection.to);
        is_fed[connection.to] |= connection.from != connection.to;
    }
    let is_origin = |index: usize| match &flow.nodes[index].kind {
        NodeKind::Processor(node) => match (node.descriptor.map(|descriptor| descriptor.input), &node.processor) {
            (_, Some(processor)) if processor.input_line.is_some() => true,
            (Some(Input::Required), _) => false,
            (Some(Input::Allowed), _) => !is_fed[index],
            (Some(Input::Forbidden) | None, _) => true,
        },
        NodeKind::InputPort => outline.components[index].group == 0,
        _ => false,
    };
    let mut is_reached: Vec<_> = (0..flow.nodes.len()).map(is_origin).collect();
    let mut frontier: Vec<_> = (0..flow.nodes.len()).filter(|&index| is_reached[index]).collect();
    while let Some(index) = frontier.pop() {
        frontier.extend(targets[index].iter().filter(|&&target| !std::mem::replace(&mut is_reached[target], true)));
    }
    for (index, component) in outline.components.iter().enumerate() {
        let reporter = report.about(&component.path);
        let is_port = matches!(flow.nodes[index].kind, NodeKind::InputPort | NodeKind::OutputPort);
        if !is_reached[index] {
            let reason = if is_fed[index] { "no source leads to it" } else { "no connection leads to it" };
            reporter.warn(component.at, format!("it is unreachable: {reason}"));
        } else if is_port && component.group != 0 && targets[index].is_empty() {
            reporter.warn(component.at, "no connection leads on from this port, so FlowFiles will pile up before it");
        }
    }
}
