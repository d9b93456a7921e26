//! The role that each call needs, and whether the audit log records it.

use flumen_api::Role;

pub enum Effect {
    /// It only reads, or it carries FlowFiles, which events record.
    Unlogged,
    Logged,
}

/// A call that is not named here needs an editor, and counts as a change.
pub fn rule_for(path: &str) -> (Role, Effect) {
    if path.starts_with("/grpc.reflection.") {
        return (Role::Viewer, Effect::Unlogged);
    }
    match path.strip_prefix("/flumen.v1.").unwrap_or_default() {
        "StatusService/GetStatus"
        | "StatusService/WatchStatus"
        | "EventService/ListEvents"
        | "EventService/GetEvent"
        | "EventService/GetLineage"
        | "FlowService/ListRevisions"
        | "FlowService/GetRevision" => (Role::Viewer, Effect::Unlogged),

        "QueueService/ListFlowFiles"
        | "QueueService/ReadContent"
        | "EventService/ReadEventContent"
        | "EventService/TapConnection"
        | "PortService/SendFlowFiles"
        | "PortService/ReceiveFlowFiles"
        | "StateService/GetProcessorState"
        | "AccessService/ListAuditEntries" => (Role::Operator, Effect::Unlogged),

        "FlowService/ChangeState"
        | "EventService/ReplayEvent"
        | "QueueService/DropFlowFiles"
        | "QueueService/MoveFlowFiles"
        | "QueueService/RetryFlowFiles"
        | "StateService/ClearProcessorState" => (Role::Operator, Effect::Logged),

        "WorkerService/Attach" => (Role::Worker, Effect::Unlogged),
        "FlowService/CheckFlow" | "AccessService/ListTokens" => (Role::Editor, Effect::Unlogged),
        _ => (Role::Editor, Effect::Logged),
    }
}

/// Whether `role` may do all that `needed` may.
pub fn includes(role: Role, needed: Role) -> bool {
    role == needed || matches!((role, needed), (Role::Editor, _) | (Role::Operator, Role::Viewer))
}
