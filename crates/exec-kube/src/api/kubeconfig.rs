//! Finds the cluster and the credentials to use.

use std::fmt::Display;

use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};
use shipway_exec::{Error, Result, ResultExt};

/// What stands for the context where a pod's own account is used.
pub(crate) const IN_CLUSTER: &str = "in-cluster";

pub(super) struct KubeContext {
    pub name: String,
    pub config: Config,
}

/// Reads the kubeconfig as `kubectl` does. In a pod with none, it uses the pod's account.
pub(super) async fn load(context: Option<&str>) -> Result<KubeContext> {
    let kubeconfig = match (Kubeconfig::read(), Config::incluster()) {
        (Ok(kubeconfig), _) => kubeconfig,
        (Err(_), Ok(config)) if context.is_none() && !has_kubeconfig() => {
            return Ok(KubeContext { name: IN_CLUSTER.to_owned(), config });
        }
        (Err(error), _) => {
            return Err(Error::refused(format!("cannot read the kubeconfig: {}", without_excerpt(&error)))
                .hint("KUBECONFIG names its files; the default is ~/.kube/config"));
        }
    };
    let name = choose(&kubeconfig, context)?;
    let options = KubeConfigOptions { context: Some(name.clone()), ..Default::default() };
    let config =
        Config::from_custom_kubeconfig(kubeconfig, &options).await.cannot(format!("use the context {name:?}"))?;
    Ok(KubeContext { name, config })
}

fn choose(kubeconfig: &Kubeconfig, context: Option<&str>) -> Result<String> {
    let known: Vec<_> = kubeconfig.contexts.iter().map(|context| context.name.as_str()).collect();
    let wanted = context.or(kubeconfig.current_context.as_deref()).unwrap_or_default();
    if known.contains(&wanted) {
        return Ok(wanted.to_owned());
    }
    let message = if wanted.is_empty() {
        "the kubeconfig has no current context".into()
    } else {
        format!("the kubeconfig has no context {wanted:?}")
    };
    Err(Error::refused(message).hint(format!("it has: {}", known.join(", "))))
}

/// Whether a kubeconfig was meant to be used. Even if that cannot be read, a pod must not use its own cluster instead.
pub fn has_kubeconfig() -> bool {
    let is_named = std::env::var_os("KUBECONFIG").is_some_and(|files| !files.is_empty());
    is_named || std::env::home_dir().is_some_and(|home| home.join(".kube/config").symlink_metadata().is_ok())
}

/// A YAML parser quotes the lines around a mistake, and a kubeconfig has tokens in them.
fn without_excerpt(error: &impl Display) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}
