//! The gRPC services, which translate between `flumen.v1` and the coordinator's methods.

use std::io::Read;

use flumen_api::flow_service_server::FlowService;
use flumen_api::queue_service_server::QueueService;
use flumen_api::status_service_server::StatusService;
use flumen_api::worker_service_server::WorkerService;
use flumen_api::*;
use flumen_flow::{Secrets, Severity};
use flumen_model::{Batch, ContentReader};
use flumen_storage::Bundle;
use futures::stream::{self, BoxStream, StreamExt};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, async_trait};

use crate::history::{bundle_of, describe, source_of};
use crate::{Coordinator, Result, unavailable};

type Reply<T> = Result<Response<T>>;
type Replies<T> = BoxStream<'static, Result<T>>;

const LIST_LIMIT: u32 = 1_000_000;
const CHUNK_BYTES: usize = 512 << 10;

fn bundle(source: Option<Source>) -> Bundle {
    let Source { main, files, parameters, name } = source.unwrap_or_default();
    Bundle { main, files, parameters, name, ..Bundle::default() }
}

impl Coordinator {
    async fn deploy_and_wait(&self, bundle: Bundle, options: Option<DeployOptions>) -> Result<Option<Deployment>> {
        let options = options.unwrap_or_default();
        let (mut deployment, record) = self.seal_and_deploy(bundle, Secrets::Unknown, options).await?;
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
        let DeployFlowRequest { source, options } = request.into_inner();
        Ok(Response::new(DeployFlowResponse { deployment: self.deploy_and_wait(bundle(source), options).await? }))
    }

    async fn rollback_flow(&self, request: Request<RollbackFlowRequest>) -> Reply<RollbackFlowResponse> {
        let RollbackFlowRequest { flow, revision, options } = request.into_inner();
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
        Ok(Response::new(RollbackFlowResponse { deployment: self.deploy_and_wait(earlier, Some(options)).await? }))
    }

    async fn delete_flow(&self, request: Request<DeleteFlowRequest>) -> Reply<DeleteFlowResponse> {
        let record = self.delete(&request.get_ref().flow).await?;
        let lagging_workers = self.await_workers(&record).await;
        self.tidy(&record).await;
        Ok(Response::new(DeleteFlowResponse { lagging_workers }))
    }

    async fn list_revisions(&self, request: Request<ListRevisionsRequest>) -> Reply<ListRevisionsResponse> {
        let ListRevisionsRequest { flow, page_size, page_token } = request.into_inner();
        let start = if page_token.is_empty() { Ok(0) } else { page_token.parse() };
        let start = start.map_err(|_| Status::invalid_argument("the page token is not one that was given out"))?;
        let count = if page_size == 0 { 100 } else { page_size.min(1000) };
        self.revisions(&flow, start, count as usize).await.map(Response::new)
    }

    async fn get_revision(&self, request: Request<GetRevisionRequest>) -> Reply<GetRevisionResponse> {
        let GetRevisionRequest { flow, revision } = request.into_inner();
        let head = self.last_entry(&flow).await?;
        let entry = self.deploying_entry(&head, if revision == 0 { head.revision_number } else { revision }).await?;
        Ok(Response::new(GetRevisionResponse { revision: Some(describe(entry, &head)) }))
    }

    async fn change_state(&self, request: Request<ChangeStateRequest>) -> Reply<ChangeStateResponse> {
        let request = request.into_inner();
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

#[async_trait]
impl StatusService for Coordinator {
    async fn get_status(&self, request: Request<GetStatusRequest>) -> Reply<GetStatusResponse> {
        let flows = match &*request.get_ref().flow {
            "" => self.status_of_all().await?,
            name => vec![self.status(name).await?],
        };
        Ok(Response::new(GetStatusResponse { flows }))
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
            let attributes = flowfile.attributes().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
            flowfiles.push(FlowFile { uuid: flowfile.id().to_string(), size: flowfile.size(), attributes });
        }
        (!flowfiles.is_empty()).then_some(ListFlowFilesResponse { flowfiles })
    })
}

#[async_trait]
impl QueueService for Coordinator {
    type ListFlowFilesStream = Replies<ListFlowFilesResponse>;
    type ReadContentStream = ReceiverStream<Result<ReadContentResponse>>;

    async fn list_flow_files(&self, request: Request<ListFlowFilesRequest>) -> Reply<Self::ListFlowFilesStream> {
        let ListFlowFilesRequest { selection, limit } = request.into_inner();
        if limit > LIST_LIMIT {
            return Err(Status::invalid_argument(format!("a list can have at most {LIST_LIMIT} FlowFiles")));
        }
        let batches = self.list(selection, if limit == 0 { 100 } else { limit as usize }).await?;
        Ok(Response::new(stream::iter(batches.into_iter().flat_map(in_parts).map(Ok)).boxed()))
    }

    async fn read_content(&self, request: Request<ReadContentRequest>) -> Reply<Self::ReadContentStream> {
        let found = self.list(request.into_inner().selection, 1).await?.pop();
        let (batch, blobs) =
            (found.ok_or_else(|| Status::not_found("no such FlowFile waits there"))?, self.backend.blobs());
        let (sender, receiver) = tokio::sync::mpsc::channel(2);
        tokio::task::spawn_blocking(move || {
            let mut reader = ContentReader::new(batch.flowfile(0).content(), &*blobs);
            loop {
                let mut chunk = Vec::new();
                let part = match reader.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut chunk) {
                    Ok(0) => return,
                    read => read.map(|_| ReadContentResponse { chunk }).map_err(unavailable),
                };
                let has_failed = part.is_err();
                if sender.blocking_send(part).is_err() || has_failed {
                    return;
                }
            }
        });
        Ok(Response::new(ReceiverStream::new(receiver)))
    }

    async fn drop_flow_files(&self, request: Request<DropFlowFilesRequest>) -> Reply<DropFlowFilesResponse> {
        Ok(Response::new(DropFlowFilesResponse { count: self.drop_flowfiles(request.into_inner().selection).await? }))
    }

    async fn move_flow_files(&self, request: Request<MoveFlowFilesRequest>) -> Reply<MoveFlowFilesResponse> {
        let MoveFlowFilesRequest { selection, destination } = request.into_inner();
        Ok(Response::new(MoveFlowFilesResponse { count: self.move_flowfiles(selection, &destination).await? }))
    }

    async fn retry_flow_files(&self, request: Request<RetryFlowFilesRequest>) -> Reply<RetryFlowFilesResponse> {
        let (count, stranded) = self.retry_flowfiles(request.into_inner().selection).await?;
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
