//! The gRPC services, which translate between `flumen.v1` and the coordinator's methods.

use std::io::Read;
use std::time::Duration;

use flumen_api::flow_service_server::FlowService;
use flumen_api::queue_service_server::QueueService;
use flumen_api::status_service_server::StatusService;
use flumen_api::worker_service_server::WorkerService;
use flumen_api::*;
use flumen_flow::{Secrets, Severity};
use flumen_model::{Batch, Blobs, ContentReader};
use flumen_storage::Bundle;
use futures::stream::{self, BoxStream, StreamExt};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, async_trait};

use crate::access::Caller;
use crate::history::{bundle_of, describe, source_of};
use crate::{Coordinator, Result, unavailable};

pub(crate) type Reply<T> = Result<Response<T>>;
type Replies<T> = BoxStream<'static, Result<T>>;

const LIST_LIMIT: u64 = 1_000_000;
const CHUNK_BYTES: usize = 512 << 10;

pub(crate) fn page_size(asked: u32) -> usize {
    if asked == 0 { 100 } else { asked.min(1000) as usize }
}

/// For the page tokens that are numbers; 0 for the first page.
fn page_start(token: &str) -> Result<u64> {
    let start = if token.is_empty() { Ok(0) } else { token.parse() };
    start.map_err(|_| Status::invalid_argument("the page token is not one that was given out"))
}

pub(crate) fn listed(flowfile: flumen_model::FlowFile<'_>) -> FlowFile {
    let attributes = flowfile.attributes().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    FlowFile { uuid: flowfile.id().to_string(), size: flowfile.size(), attributes }
}

/// Blocks. Stop at the first error.
pub(crate) fn chunks<'a>(
    flowfile: flumen_model::FlowFile<'a>,
    blobs: &'a dyn Blobs,
) -> impl Iterator<Item = Result<Vec<u8>>> {
    let mut reader = ContentReader::new(flowfile.content(), blobs);
    std::iter::from_fn(move || {
        let mut chunk = Vec::new();
        match reader.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut chunk) {
            Ok(0) => None,
            read => Some(read.map(|_| chunk).map_err(unavailable)),
        }
    })
}

/// Notes for the audit log what a call is about, and gives what adds how many FlowFiles it took.
fn note_selection(caller: Caller, selection: Option<&Selection>, destination: Option<&str>) -> impl Fn(&u64) + use<> {
    let Selection { flow, connection, condition, uuid } = selection.cloned().unwrap_or_default();
    let parts =
        [("from", Some(&*connection)), ("to", destination), ("uuid", uuid.as_deref()), ("where", condition.as_deref())];
    let details =
        Vec::from_iter(parts.iter().filter_map(|(word, part)| Some(format!("{word} {}", (*part)?)))).join(" ");
    caller.note(&flow, &details);
    move |count| caller.note(&flow, format!("{count} {details}"))
}

fn bundle(source: Option<Source>) -> Bundle {
    let Source { main, files, parameters, name } = source.unwrap_or_default();
    Bundle { main, files, parameters, name, ..Bundle::default() }
}

impl Coordinator {
    async fn deploy_and_wait(
        &self,
        caller: &Caller,
        bundle: Bundle,
        options: Option<DeployOptions>,
    ) -> Result<Option<Deployment>> {
        let options = options.unwrap_or_default();
        let (mut deployment, record) = self.seal_and_deploy(bundle, Secrets::Unknown, options).await?;
        caller.note_deployment(&deployment, options.dry_run);
        if !options.dry_run {
            deployment.lagging_workers = self.await_workers(&record).await;
        }
        Ok(Some(deployment))
    }
}

#[async_trait]
impl FlowService for Coordinator {
    async fn check_flow(&self, request: Request<CheckFlowRequest>) -> Reply<CheckFlowResponse> {
        let (sealed, compiled) =
            self.seal_and_compile(bundle(request.into_inner().source), Secrets::Unknown, false).await?;
        let diagnostics = compiled.diagnostics.into_iter().map(|found| Diagnostic {
            is_error: found.severity == Severity::Error,
            file: found.file,
            line: found.line as u32,
            column: found.column as u32,
            component: found.component.unwrap_or_default(),
            message: found.message,
        });
        Ok(Response::new(CheckFlowResponse { diagnostics: diagnostics.collect(), source: Some(source_of(sealed)) }))
    }

    async fn deploy_flow(&self, request: Request<DeployFlowRequest>) -> Reply<DeployFlowResponse> {
        let caller = Caller::of(&request);
        let DeployFlowRequest { source, options } = request.into_inner();
        Ok(Response::new(DeployFlowResponse {
            deployment: self.deploy_and_wait(&caller, bundle(source), options).await?,
        }))
    }

    async fn rollback_flow(&self, request: Request<RollbackFlowRequest>) -> Reply<RollbackFlowResponse> {
        let caller = Caller::of(&request);
        let RollbackFlowRequest { flow, revision, options } = request.into_inner();
        caller.note(&flow, "");
        let head = self.last_entry(&flow).await?;
        let number = match (revision, head.revision_number) {
            (0, last) if head.deleted => last,
            (0, 1) => return Err(Status::failed_precondition(format!("`{flow}` has no earlier revision"))),
            (0, current) => current - 1,
            (given, _) => given,
        };
        let earlier = bundle_of(self.deploying_entry(&head, number).await?);
        // "The one before" must not come to mean another because somebody deploys meanwhile.
        let mut options = options.unwrap_or_default();
        options.base_revision.get_or_insert(if head.deleted { 0 } else { head.revision_number });
        Ok(Response::new(RollbackFlowResponse {
            deployment: self.deploy_and_wait(&caller, earlier, Some(options)).await?,
        }))
    }

    async fn delete_flow(&self, request: Request<DeleteFlowRequest>) -> Reply<DeleteFlowResponse> {
        Caller::of(&request).note(&request.get_ref().flow, "");
        let record = self.delete(&request.get_ref().flow).await?;
        let lagging_workers = self.await_workers(&record).await;
        self.tidy(&record).await;
        Ok(Response::new(DeleteFlowResponse { lagging_workers }))
    }

    async fn list_revisions(&self, request: Request<ListRevisionsRequest>) -> Reply<ListRevisionsResponse> {
        let asked = request.get_ref();
        self.revisions(&asked.flow, page_start(&asked.page_token)?, page_size(asked.page_size)).await.map(Response::new)
    }

    async fn get_revision(&self, request: Request<GetRevisionRequest>) -> Reply<GetRevisionResponse> {
        let GetRevisionRequest { flow, revision } = request.into_inner();
        let head = self.last_entry(&flow).await?;
        let entry = self.deploying_entry(&head, if revision == 0 { head.revision_number } else { revision }).await?;
        Ok(Response::new(GetRevisionResponse { revision: Some(describe(entry, &head)) }))
    }

    async fn change_state(&self, request: Request<ChangeStateRequest>) -> Reply<ChangeStateResponse> {
        let (caller, request) = (Caller::of(&request), request.into_inner());
        let verb = request.change().as_str_name().trim_start_matches("STATE_CHANGE_").to_lowercase().replace('_', "-");
        caller.note(&request.flow, format!("{verb} {}", request.component).trim_end());
        if request.change() == StateChange::Unspecified {
            return Err(Status::invalid_argument("the request names no change"));
        }
        let (outcome, record) = match request.change() {
            StateChange::RunOnce => self.run_once(&request.flow, &request.component).await?,
            change => self.change_state(&request.flow, &request.component, change).await?,
        };
        Ok(Response::new(ChangeStateResponse { lagging_workers: self.await_workers(&record).await, ..outcome }))
    }
}

/// The service, which shares the coordinator with its streams.
pub(crate) struct Statuses(pub std::sync::Arc<Coordinator>);

#[async_trait]
impl StatusService for Statuses {
    type WatchStatusStream = Replies<WatchStatusResponse>;

    async fn get_status(&self, request: Request<GetStatusRequest>) -> Reply<GetStatusResponse> {
        let flows = self.0.status_for(&Caller::of(&request), &request.get_ref().flow).await?;
        Ok(Response::new(GetStatusResponse { flows }))
    }

    async fn watch_status(&self, request: Request<WatchStatusRequest>) -> Reply<Self::WatchStatusStream> {
        let (caller, WatchStatusRequest { flow, interval_ms }) = (Caller::of(&request), request.into_inner());
        let interval = Duration::from_millis(if interval_ms == 0 { 1000 } else { interval_ms.max(100).into() });
        let coordinator = self.0.clone();
        let pauses = stream::iter([Duration::ZERO]).chain(stream::repeat(interval));
        let reports = pauses.then(move |pause| {
            let (coordinator, caller, flow) = (coordinator.clone(), caller.clone(), flow.clone());
            async move {
                tokio::time::sleep(pause).await;
                Ok(WatchStatusResponse { flows: coordinator.status_for(&caller, &flow).await? })
            }
        });
        Ok(Response::new(reports.take_until(self.0.shutdown.clone().cancelled_owned()).boxed()))
    }
}

/// One attribute may be shared by all rows of a batch, so parts are measured as they are written out.
fn in_parts(batch: Batch) -> impl Iterator<Item = ListFlowFilesResponse> {
    let mut rows = 0..batch.len();
    std::iter::from_fn(move || {
        let (mut flowfiles, mut bytes) = (Vec::new(), 0);
        while bytes < CHUNK_BYTES
            && let Some(row) = rows.next()
        {
            let flowfile = batch.flowfile(row);
            bytes += flowfile.attributes().map(|(name, value)| name.len() + value.len() + 8).sum::<usize>() + 64;
            flowfiles.push(listed(flowfile));
        }
        (!flowfiles.is_empty()).then_some(ListFlowFilesResponse { flowfiles, next_page_token: String::new() })
    })
}

#[async_trait]
impl QueueService for Coordinator {
    type ListFlowFilesStream = Replies<ListFlowFilesResponse>;
    type ReadContentStream = ReceiverStream<Result<ReadContentResponse>>;

    async fn list_flow_files(&self, request: Request<ListFlowFilesRequest>) -> Reply<Self::ListFlowFilesStream> {
        let ListFlowFilesRequest { selection, limit, page_token } = request.into_inner();
        let start = page_start(&page_token)?;
        let end = start.saturating_add(if limit == 0 { 100 } else { limit.into() });
        if end > LIST_LIMIT {
            return Err(Status::invalid_argument(format!("a list reaches only the first {LIST_LIMIT} FlowFiles")));
        }
        // One more than is asked for shows whether there is another page.
        let (mut page, mut passed) = (Vec::new(), 0);
        for batch in self.list(selection, end as usize + 1).await? {
            let row = |place: u64| (place as usize).saturating_sub(passed).min(batch.len());
            page.push(batch.slice(row(start)..row(end)));
            passed += batch.len();
        }
        let more = (passed as u64 > end)
            .then(|| ListFlowFilesResponse { flowfiles: Vec::new(), next_page_token: end.to_string() });
        Ok(Response::new(stream::iter(page.into_iter().flat_map(in_parts).chain(more).map(Ok)).boxed()))
    }

    async fn read_content(&self, request: Request<ReadContentRequest>) -> Reply<Self::ReadContentStream> {
        let found = self.list(request.into_inner().selection, 1).await?.pop();
        let (batch, blobs) =
            (found.ok_or_else(|| Status::not_found("no such FlowFile waits there"))?, self.backend.blobs());
        let (sender, receiver) = tokio::sync::mpsc::channel(2);
        tokio::task::spawn_blocking(move || {
            for part in chunks(batch.flowfile(0), &*blobs) {
                let part = part.map(|chunk| ReadContentResponse { chunk });
                let has_failed = part.is_err();
                if sender.blocking_send(part).is_err() || has_failed {
                    return;
                }
            }
        });
        Ok(Response::new(ReceiverStream::new(receiver)))
    }

    async fn drop_flow_files(&self, request: Request<DropFlowFilesRequest>) -> Reply<DropFlowFilesResponse> {
        let note_count = note_selection(Caller::of(&request), request.get_ref().selection.as_ref(), None);
        let count = self.drop_flowfiles(request.into_inner().selection).await.inspect(note_count)?;
        Ok(Response::new(DropFlowFilesResponse { count }))
    }

    async fn move_flow_files(&self, request: Request<MoveFlowFilesRequest>) -> Reply<MoveFlowFilesResponse> {
        let (caller, MoveFlowFilesRequest { selection, destination }) = (Caller::of(&request), request.into_inner());
        let note_count = note_selection(caller, selection.as_ref(), Some(&destination));
        let count = self.move_flowfiles(selection, &destination).await.inspect(note_count)?;
        Ok(Response::new(MoveFlowFilesResponse { count }))
    }

    async fn retry_flow_files(&self, request: Request<RetryFlowFilesRequest>) -> Reply<RetryFlowFilesResponse> {
        let note_count = note_selection(Caller::of(&request), request.get_ref().selection.as_ref(), None);
        let (count, stranded) = self.retry_flowfiles(request.into_inner().selection).await?;
        note_count(&count);
        Ok(Response::new(RetryFlowFilesResponse { count, stranded }))
    }
}

#[async_trait]
impl WorkerService for Coordinator {
    type AttachStream = Replies<AttachResponse>;

    async fn attach(&self, request: Request<AttachRequest>) -> Reply<Self::AttachStream> {
        tracing::info!("the worker {:?} attached", request.get_ref().worker);
        let mut own = self.changed.subscribe();
        own.mark_changed();
        // The backend tells of what other coordinators change.
        let reloads = stream::unfold((own, self.backend.changes()), |(mut own, mut others)| async {
            tokio::select! {
                changed = own.changed() => changed.ok()?,
                Ok(()) = others.changed() => {}
            }
            Some((Ok(AttachResponse { command: Some(attach_response::Command::Reload(Reload {})) }), (own, others)))
        });
        Ok(Response::new(reloads.take_until(self.shutdown.clone().cancelled_owned()).boxed()))
    }
}
