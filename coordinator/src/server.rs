//! Serves the control API, behind its tokens.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use flumen_api::access_service_server::AccessServiceServer;
use flumen_api::event_service_server::EventServiceServer;
use flumen_api::flow_service_server::FlowServiceServer;
use flumen_api::port_service_server::PortServiceServer;
use flumen_api::queue_service_server::QueueServiceServer;
use flumen_api::state_service_server::StateServiceServer;
use flumen_api::status_service_server::StatusServiceServer;
use flumen_api::worker_service_server::WorkerServiceServer;
use flumen_api::{MESSAGE_BYTES, Token};
use tokio::net::TcpListener;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};

use crate::Coordinator;
use crate::ports::Ports;
use crate::services::Statuses;

/// How long calls under way may take to finish at shutdown.
const GRACE: Duration = Duration::from_secs(2);

/// How clients get in.
pub struct Access {
    pub listener: TcpListener,
    /// The server's own, which may do everything.
    pub token: Token,
    pub tls: Option<Identity>,
}

impl Coordinator {
    /// The services for a client in this process, which needs no token.
    pub fn local_routes(self: &Arc<Self>) -> Routes {
        self.guarded(self.routes(), None)
    }

    /// `access/rules.rs` says who may make each call.
    fn routes(self: &Arc<Self>) -> Routes {
        Routes::new(FlowServiceServer::from_arc(self.clone()).max_decoding_message_size(MESSAGE_BYTES))
            .add_service(AccessServiceServer::from_arc(self.clone()))
            .add_service(EventServiceServer::from_arc(self.clone()))
            .add_service(PortServiceServer::new(Ports(self.clone())).max_decoding_message_size(MESSAGE_BYTES))
            .add_service(QueueServiceServer::from_arc(self.clone()))
            .add_service(StateServiceServer::from_arc(self.clone()))
            .add_service(StatusServiceServer::new(Statuses(self.clone())))
            .add_service(WorkerServiceServer::from_arc(self.clone()))
    }

    /// Serves, and retires unused queues, until the shutdown.
    pub async fn serve(self: Arc<Self>, Access { listener, token, tls }: Access) -> anyhow::Result<()> {
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(flumen_api::DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let routes = self.routes().add_service(reflection().build_v1()?).add_service(reflection().build_v1alpha()?);
        let (_, health) = tonic_health::server::health_reporter();
        let mut server = Server::builder().http2_keepalive_interval(Some(Duration::from_secs(30)));
        if let Some(identity) = tls {
            let settings = ServerTlsConfig::new().identity(identity).timeout(Duration::from_secs(10));
            server = server.tls_config(settings).context("cannot use the TLS certificate and key")?;
        }
        let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
        let router = server.add_routes(self.guarded(routes, Some(token)).add_service(health));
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
