use std::sync::Arc;

use flumen_api::client::{Transport, remote};
use flumen_api::flow_service_client::FlowServiceClient;
use flumen_api::queue_service_client::QueueServiceClient;
use flumen_api::status_service_client::StatusServiceClient;
use flumen_api::worker_service_client::WorkerServiceClient;
use flumen_api::*;
use flumen_backend::{Backend, Commit, Embedded, Message, Outgoing, QueueId};
use flumen_coordinator::{Access, Coordinator};
use flumen_model::BatchBuilder;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};
use tonic_health::pb::health_client::HealthClient;

use super::{bundle, registry};

const FLOW: &str = "name: t
processors: { a: { type: Any }, b: { type: Any } }
connections: [{ name: ab, from: a, via: out, to: b }, { name: failed, from: b, via: out, to: end, back_pressure: { count: 3 } }]
funnels: { end: {} }";

/// A coordinator on a real port, with no worker.
struct Rig {
    backend: Arc<dyn Backend>,
    url: String,
    transport: Transport,
    _folder: tempfile::TempDir,
}

impl Rig {
    async fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let backend = Embedded::open(folder.path()).unwrap();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, token) = (listener.local_addr().unwrap().to_string(), "right".parse::<Token>().unwrap());
        let transport = remote(&url, Some(token.clone())).unwrap();
        let coordinator = Coordinator::new(backend.clone(), registry(), None, CancellationToken::new());
        tokio::spawn(coordinator.serve(Access { listener, token, tls: None }));
        let rig = Self { backend, url, transport, _folder: folder };
        rig.deploy(FLOW).await.unwrap();
        rig
    }

    fn flows(&self) -> FlowServiceClient<Transport> {
        FlowServiceClient::new(self.transport.clone())
    }

    fn queues(&self) -> QueueServiceClient<Transport> {
        QueueServiceClient::new(self.transport.clone())
    }

    async fn deploy_with(&self, text: &str, options: DeployOptions) -> Result<Deployment, Status> {
        let bundle = bundle(text);
        let source = Some(Source { main: bundle.main, files: bundle.files, ..Source::default() });
        Ok(self
            .flows()
            .deploy_flow(DeployFlowRequest { source, options: Some(options) })
            .await?
            .into_inner()
            .deployment
            .unwrap())
    }

    async fn deploy(&self, text: &str) -> Result<Deployment, Status> {
        self.deploy_with(text, DeployOptions::default()).await
    }

    async fn change(&self, component: &str, change: StateChange) -> Result<Vec<String>, Status> {
        let request = ChangeStateRequest { flow: "t".into(), component: component.into(), change: change.into() };
        Ok(self.flows().change_state(request).await?.into_inner().changed)
    }

    async fn status(&self) -> Result<FlowStatus, Status> {
        let reply =
            StatusServiceClient::new(self.transport.clone()).get_status(GetStatusRequest { flow: "t".into() }).await?;
        Ok(reply.into_inner().flows.remove(0))
    }

    async fn delete(&self) -> Result<(), Status> {
        self.flows().delete_flow(DeleteFlowRequest { flow: "t".into() }).await.map(drop)
    }

    /// Queues a FlowFile for each list of attributes, with its position as `n` and in its content.
    async fn put(&self, connection: &str, flowfiles: &[&[(&str, &str)]]) {
        let mut batch = BatchBuilder::default();
        for (n, attributes) in flowfiles.iter().enumerate() {
            batch.push_bytes(format!("{{\"n\":{n}}}").as_bytes()).set("n", &n.to_string());
            attributes.iter().for_each(|(name, value)| _ = batch.set(name, value));
        }
        let message = Message::encode(&batch.finish(), &*self.backend.blobs()).unwrap();
        let outgoing = vec![Outgoing::queued(QueueId::new("t", connection, 0), message)];
        self.backend.commit(Commit { outgoing, ..Commit::new("t") }).await.unwrap().settled.await.unwrap();
    }

    async fn list(&self, connection: &str, condition: Option<&str>) -> Result<Vec<String>, Status> {
        let request = ListFlowFilesRequest { selection: select(connection, condition), ..Default::default() };
        let (mut parts, mut listed) = (self.queues().list_flow_files(request).await?.into_inner(), Vec::new());
        while let Some(part) = parts.message().await? {
            listed.extend(part.flowfiles.iter().map(|flowfile| flowfile.attributes["n"].clone()));
        }
        Ok(listed)
    }
}

fn select(connection: &str, condition: Option<&str>) -> Option<Selection> {
    Some(Selection {
        flow: "t".into(),
        connection: connection.into(),
        condition: condition.map(Into::into),
        uuid: None,
    })
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T, Status>, code: Code, words: &str) {
    let status = outcome.unwrap_err();
    assert!(status.code() == code && status.message().contains(words), "{status:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn only_health_answers_without_the_token() {
    let mut rig = Rig::start().await;
    for wrong in ["wrong", "righ", "right2"] {
        rig.transport = remote(&rig.url, wrong.parse().ok()).unwrap();
        assert_refused(rig.status().await, Code::Unauthenticated, "token");
        assert_refused(rig.delete().await, Code::Unauthenticated, "token");
        assert_refused(rig.list("ab", None).await, Code::Unauthenticated, "token");
        let attached = WorkerServiceClient::new(rig.transport.clone()).attach(AttachRequest::default()).await;
        assert_refused(attached, Code::Unauthenticated, "token");
    }
    let bare = tonic::transport::Endpoint::from_shared(format!("http://{}", rig.url)).unwrap().connect_lazy();
    HealthClient::new(bare.clone()).check(tonic_health::pb::HealthCheckRequest::default()).await.unwrap();
    assert_refused(
        StatusServiceClient::new(bare).get_status(GetStatusRequest::default()).await,
        Code::Unauthenticated,
        "token",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_edits_never_overwrite_each_other() {
    let rig = &Rig::start().await;
    assert!(rig.deploy(FLOW).await.unwrap().unchanged);
    assert_refused(rig.deploy(&FLOW.replace("Any", "Anny")).await, Code::InvalidArgument, "flow.yaml:2");
    let edit = |n, base_revision| async move {
        rig.deploy_with(&format!("{FLOW}\nnotes: {n}"), DeployOptions { base_revision, ..Default::default() }).await
    };
    let based = futures::future::join_all((0..6).map(|n| edit(n, Some(1)))).await;
    assert_eq!(
        based.iter().filter(|outcome| outcome.as_ref().is_err_and(|status| status.code() == Code::Aborted)).count(),
        5
    );
    let free = futures::future::try_join_all((6..12).map(|n| edit(n, None))).await.unwrap();
    let mut revisions: Vec<_> = free.iter().map(|deployment| deployment.revision).collect();
    revisions.sort();
    assert_eq!(revisions, [3, 4, 5, 6, 7, 8]);
}

#[tokio::test(flavor = "multi_thread")]
async fn revisions_are_found_among_changes_of_state() {
    let rig = Rig::start().await;
    let text = |revision| format!("{FLOW}\nnotes: {revision}");
    for revision in 2..=5 {
        rig.deploy(&text(revision)).await.unwrap();
        for change in [StateChange::Stop, StateChange::Start].into_iter().cycle().take(revision) {
            rig.change("a", change).await.unwrap();
        }
    }
    let page = ListRevisionsRequest { flow: "t".into(), page_size: 2, page_token: "4".into() };
    let page = rig.flows().list_revisions(page).await.unwrap().into_inner();
    assert_eq!((page.revisions[0].number, page.revisions[1].number, &*page.next_page_token), (4, 3, "2"));
    rig.flows().rollback_flow(RollbackFlowRequest { flow: "t".into(), ..Default::default() }).await.unwrap();
    for (revision, expected) in [(2, 2), (3, 3), (5, 5), (6, 4), (0, 4)] {
        let found =
            rig.flows().get_revision(GetRevisionRequest { flow: "t".into(), revision }).await.unwrap().into_inner();
        assert_eq!(found.revision.unwrap().source.unwrap().files["flow.yaml"], text(expected));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stop_survives_until_a_deployment_changes_the_state() {
    let rig = Rig::start().await;
    let states =
        async || rig.status().await.unwrap().processors.iter().map(|processor| processor.state()).collect::<Vec<_>>();
    let mut commands =
        WorkerServiceClient::new(rig.transport.clone()).attach(AttachRequest::default()).await.unwrap().into_inner();
    commands.message().await.unwrap().unwrap();
    assert_eq!(rig.change("", StateChange::Stop).await.unwrap(), ["a", "b"]);
    assert!(commands.message().await.unwrap().unwrap().command.is_some());

    rig.deploy(&FLOW.replace("b: { type", "b: { state: disabled, type")).await.unwrap();
    assert_eq!(states().await, [ProcessorState::Stopped, ProcessorState::Disabled]);
    assert_refused(rig.change("b", StateChange::Start).await, Code::FailedPrecondition, "disabled");
    rig.deploy(FLOW).await.unwrap();
    assert_eq!(states().await, [ProcessorState::Stopped, ProcessorState::Running]);
}

#[tokio::test(flavor = "multi_thread")]
async fn waiting_flowfiles_are_never_orphaned() {
    let rig = Rig::start().await;
    let with_line = FLOW.replace("a: { type: Any", "a: { type: Any, properties: { Is: line }");
    rig.deploy(&with_line).await.unwrap();
    rig.put("metro:red", &[&[]]).await;
    rig.put("failed", &[&[], &[], &[]]).await;
    let notices = rig.status().await.unwrap().notices.join("\n");
    assert!(notices.contains("3 FlowFiles wait in `failed`, because `end` leads nowhere. It is full"), "{notices}");
    let renamed = FLOW.replace("failed", "kept");
    assert_refused(rig.deploy(&renamed).await, Code::FailedPrecondition, "3 in `failed`, 1 in `metro:red`");
    assert_refused(rig.delete().await, Code::FailedPrecondition, "3 in `failed`");
    for connection in ["failed", "metro:red"] {
        rig.queues().drop_flow_files(DropFlowFilesRequest { selection: select(connection, None) }).await.unwrap();
    }
    rig.deploy(&renamed).await.unwrap();

    // A worker that was still on the earlier revision.
    rig.put("failed", &[&[]]).await;
    assert!(rig.status().await.unwrap().connections.iter().any(|c| c.name == "failed" && c.removed && c.count == 1));
    rig.queues()
        .move_flow_files(MoveFlowFilesRequest { selection: select("failed", None), destination: "kept".into() })
        .await
        .unwrap();
    while rig.backend.depths("t").await.unwrap().iter().any(|(queue, _)| &*queue.connection == "failed") {
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
    assert_eq!(rig.list("kept", None).await.unwrap(), ["0"]);
    rig.queues().drop_flow_files(DropFlowFilesRequest { selection: select("kept", None) }).await.unwrap();
    rig.delete().await.unwrap();
    assert_refused(rig.status().await, Code::NotFound, "deleted");
}

#[tokio::test(flavor = "multi_thread")]
async fn flowfiles_are_selected_and_sent_back() {
    let rig = Rig::start().await;
    let stale = [("error.connection", "failed"), ("error.component", "b")];
    rig.put("quarantine", &[&[("error.component", "b")], &[("error.connection", "failed")], &stale, &[]]).await;
    assert_eq!(rig.list("quarantine", Some("${n:gt(1)}")).await.unwrap(), ["2", "3"]);
    let on_content = "eqNumber(readField(<builtin:document/primary|builtin:key/n>), 1)";
    assert_eq!(rig.list("quarantine", Some(on_content)).await.unwrap(), ["1"]);
    assert_refused(rig.list("quarantine", Some("${n:gt(")).await, Code::InvalidArgument, "condition");
    assert_refused(rig.list("faild", None).await, Code::NotFound, "`failed`?");
    let request = ReadContentRequest { selection: select("quarantine", Some("${n:equals('3')}")) };
    assert_eq!(
        rig.queues().read_content(request).await.unwrap().into_inner().message().await.unwrap().unwrap().chunk,
        b"{\"n\":3}"
    );

    let retried =
        rig.queues().retry_flow_files(RetryFlowFilesRequest { selection: select("quarantine", None) }).await.unwrap();
    assert_eq!((retried.get_ref().count, retried.get_ref().stranded), (3, 1));
    for (connection, expected) in [("ab", &["0", "2"][..]), ("failed", &["1"]), ("quarantine", &["3"])] {
        assert_eq!(rig.list(connection, None).await.unwrap(), expected);
    }
}
