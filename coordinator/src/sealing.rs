//! Keeps a flow's secrets out of its revisions, and compiles it with them.

use flumen_api::{DeployOptions, Deployment};
use flumen_flow::{Compiled, SealedValues, Secrets, seal, seal_locally, sealed_names};
use flumen_processor::Registry;
use flumen_storage::{Bundle, FlowRecord};
use tonic::Status;

use crate::{Coordinator, Result, unavailable};

impl Coordinator {
    /// Deploys a flow as its author wrote it.
    pub async fn seal_and_deploy(
        &self,
        bundle: Bundle,
        secrets: Secrets,
        options: DeployOptions,
    ) -> Result<(Deployment, FlowRecord)> {
        let (bundle, compiled) = self.seal_and_compile(bundle, secrets, !options.dry_run).await?;
        self.deploy(bundle, compiled, options).await
    }

    /// Gives the bundle as it would be stored. With `keep`, its secrets are stored now.
    pub(crate) async fn seal_and_compile(
        &self,
        bundle: Bundle,
        secrets: Secrets,
        keep: bool,
    ) -> Result<(Bundle, Compiled)> {
        let mut values = self.vault.open(sealed_names(&bundle)).await.map_err(unavailable)?;
        // A flow without secrets needs no key.
        let (mut bundle, has_none) = self
            .off_thread(move |registry| {
                let has_none = seal_locally(&bundle, registry).1.is_empty();
                (bundle, has_none)
            })
            .await?;
        if !has_none {
            let sealer = self.vault.sealer().await.map_err(unavailable)?;
            let sealing = move |registry: &Registry| (seal(&bundle, registry, &|secret| sealer.name(secret)), sealer);
            let ((sealed, found), sealer) = self.off_thread(sealing).await?;
            for secret in found.values().flatten().filter(|_| keep) {
                self.vault.store(&sealer, secret).await.map_err(unavailable)?;
            }
            values.extend(found);
            bundle = sealed;
        }
        self.compile(bundle, secrets, values).await
    }

    /// A secret that this coordinator cannot open counts as unknown, since the workers may well have the key.
    pub(crate) async fn compile_stored(&self, bundle: Bundle) -> Result<(Bundle, Compiled)> {
        let mut values = self.vault.open(sealed_names(&bundle)).await.map_err(unavailable)?;
        values.retain(|_, value| value.is_ok());
        self.compile(bundle, Secrets::Unknown, values).await
    }

    async fn compile(&self, bundle: Bundle, secrets: Secrets, values: SealedValues) -> Result<(Bundle, Compiled)> {
        self.off_thread(move |registry| {
            let compiled = flumen_flow::compile_sealed(&bundle, registry, secrets, &values);
            (bundle, compiled)
        })
        .await
    }

    async fn off_thread<T: Send + 'static>(&self, work: impl FnOnce(&Registry) -> T + Send + 'static) -> Result<T> {
        let registry = self.registry.clone();
        let done = tokio::task::spawn_blocking(move || work(&registry)).await;
        done.map_err(|error| Status::internal(format!("checking the flow failed: {error}")))
    }
}
