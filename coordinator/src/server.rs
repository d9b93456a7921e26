//! Serves the control API, behind the token.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use flumen_api::flow_service_server::FlowServiceServer;
use flumen_api::queue_service_server::QueueServiceServer;
use flumen_api::status_service_server::StatusServiceServer;
use flumen_api::worker_service_server::WorkerServiceServer;
use flumen_api::{MESSAGE_BYTES, Token};
use tokio::net::TcpListener;
use tonic::service::Routes;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};
use tonic::{Request, Status};

use crate::{Coordinator, Result};

/// How long calls under way may take to finish at shutdown.
const GRACE: Duration = Duration::from_secs(2);

/// How clients get in.
pub struct Access {
    pub listener: TcpListener,
    pub token: Token,
    pub tls: Option<Identity>,
}

impl Coordinator {
    /// The services for a client in this process, which needs no token.
    pub fn local_routes(self: &Arc<Self>) -> Routes {
        self.routes(Ok)
    }

    fn routes(
        self: &Arc<Self>,
        admit: impl FnMut(Request<()>) -> Result<Request<()>> + Clone + Send + Sync + 'static,
    ) -> Routes {
        let flows = FlowServiceServer::from_arc(self.clone()).max_decoding_message_size(MESSAGE_BYTES);
        Routes::new(InterceptedService::new(flows, admit.clone()))
            .add_service(InterceptedService::new(StatusServiceServer::from_arc(self.clone()), admit.clone()))
            .add_service(InterceptedService::new(QueueServiceServer::from_arc(self.clone()), admit.clone()))
            .add_service(InterceptedService::new(WorkerServiceServer::from_arc(self.clone()), admit))
    }

    /// Serves, and retires unused queues, until the shutdown.
    pub async fn serve(self: Arc<Self>, Access { listener, token, tls }: Access) -> anyhow::Result<()> {
        let admit = move |request: Request<()>| match token.admits(request.metadata()) {
            true => Ok(request),
            false => {
                Err(Status::unauthenticated("the access token is missing or wrong; set FLUMEN_TOKEN to the server's"))
            }
        };
        let (_, health) = tonic_health::server::health_reporter();
        let mut server = Server::builder().http2_keepalive_interval(Some(Duration::from_secs(30)));
        if let Some(identity) = tls {
            let settings = ServerTlsConfig::new().identity(identity).timeout(Duration::from_secs(10));
            server = server.tls_config(settings).context("cannot use the TLS certificate and key")?;
        }
        let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
        let router = server.add_routes(self.routes(admit).add_service(health));
        let overdue = async {
            self.shutdown.run_until_cancelled(self.keep_tidy()).await;
            tokio::time::sleep(GRACE).await;
        };
        tokio::select! {
            served = router.serve_with_incoming_shutdown(incoming, self.shutdown.cancelled()) => Ok(served?),
            () = overdue => Ok(()),
        }
    }
}
