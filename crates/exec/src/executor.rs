//! The trait that an op type's author implements.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use shipway_schema::{Action, Detail, Impact, Outputs};
use shipway_state::Retention;

use crate::{Result, Run};

/// Serves one op type.
///
/// Every method may be called again after a crash at any point, so each must find what an earlier call left.
///
/// ```
/// use shipway_exec::{Action, Executor, Output, Outputs, Preview, Registry, Result, Run, async_trait};
///
/// struct Greet;
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// #[serde(deny_unknown_fields)]
/// struct Spec {
///     name: String,
/// }
///
/// #[async_trait]
/// impl Executor for Greet {
///     type Spec = Spec;
///     const OP_TYPE: &'static str = "greet";
///     const OUTPUTS: &'static [&'static str] = &["text"];
///
///     async fn preview(&self, _: &Spec, run: &Run<'_>) -> Result<Preview> {
///         Ok(Preview::from_record(run, Action::Update))
///     }
///
///     async fn execute(&self, spec: &Spec, _: &Run<'_>) -> Result<Outputs> {
///         Ok([("text".into(), Output::plain(format!("hello, {}", spec.name)))].into())
///     }
/// }
///
/// let (name, known) = Registry::default().register(Greet).op_types().next().unwrap();
/// assert_eq!((name.as_str(), known.outputs), ("greet", ["text"].as_slice()));
/// assert_eq!(known.schema["required"][0], "name");
/// ```
#[async_trait]
pub trait Executor: Send + Sync + 'static {
    /// The op's spec, resolved. Use [`shipway_schema::Text`] where a secret may stand.
    type Spec: DeserializeOwned + JsonSchema + Send + Sync;

    const OP_TYPE: &'static str;
    /// The outputs that a stack may refer to, as `${ops.NAME.OUTPUT}`.
    const OUTPUTS: &'static [&'static str] = &[];

    /// Set it if all that the executor does goes through [`Run::container`] and [`Run::tunnel`], whatever its spec says.
    /// A package that is not trusted may then use the op type, and so may the controller.
    const STAYS_INSIDE: bool = false;

    /// What outlives the op's place in the stack.
    fn retention(&self, _spec: &Self::Spec) -> Retention {
        Retention::Nothing
    }

    /// Reads what [`Self::preview`] needs from the target, in bulk, if the backend has not.
    async fn observe(&self) -> Result<()> {
        Ok(())
    }

    /// Says what [`Self::execute`] would do, and writes nothing. It is called for a plan, where some values may be
    /// unknown, and again just before executing. With [`Action::None`], nothing is executed.
    async fn preview(&self, spec: &Self::Spec, run: &Run<'_>) -> Result<Preview>;

    /// Makes the target match `spec`.
    async fn execute(&self, spec: &Self::Spec, run: &Run<'_>) -> Result<Outputs>;

    /// Waits until what the op stands for works. It is called whether or not the op was executed, and writes nothing.
    async fn ready(&self, _spec: &Self::Spec, _run: &Run<'_>) -> Result<()> {
        Ok(())
    }

    /// At the end of a run that changed something, makes sure that what was ready earlier in it has not broken since.
    async fn recheck(&self, _spec: &Self::Spec, _run: &Run<'_>) -> Result<()> {
        Ok(())
    }

    /// Whether the op, which an earlier run began and did not see through, has succeeded since. It may wait for its end.
    /// It is asked before the removal of an op whose record stays, so that what was done is not done again.
    async fn has_succeeded(&self, _spec: &Self::Spec, _run: &Run<'_>) -> Result<bool> {
        Ok(false)
    }

    /// Removes what the op made, or began to make. That it is gone already is no error.
    ///
    /// Where an entry of `ops` failed with a new spec, this is called for that one and then for the one that was applied.
    async fn delete(&self, _spec: &Self::Spec, _run: &Run<'_>) -> Result<()> {
        Ok(())
    }
}

/// What executing an op would do.
#[derive(Debug, Clone)]
pub struct Preview {
    pub action: Action,
    pub details: Vec<Detail>,
    pub impact: Option<Impact>,
    /// Why executing would delete data. The run is then refused, unless [`Run::permit`] gives leave.
    pub loss: Option<String>,
    pub notes: Vec<String>,
    /// The outputs that it will have. Of an op that changes, those that are left out are not known yet.
    pub outputs: Outputs,
    /// There are no others than `outputs`, although the op changes.
    pub outputs_are_complete: bool,
}

impl Preview {
    pub fn new(action: Action) -> Self {
        Self {
            action,
            details: Vec::new(),
            impact: None,
            loss: None,
            notes: Vec::new(),
            outputs: Outputs::new(),
            outputs_are_complete: false,
        }
    }

    pub fn unchanged(outputs: Outputs) -> Self {
        Self::new(Action::None).outputs(outputs)
    }

    /// For an op whose record is all there is to observe: `again` if its spec has changed.
    pub fn from_record(run: &Run<'_>, again: Action) -> Self {
        match run.recorded_outputs() {
            Some(outputs) if run.is_unchanged() => Self::unchanged(outputs.clone()),
            Some(_) => Self::new(again).details(run.differences()),
            None => Self::new(Action::Create),
        }
    }

    /// Adds details in the executor's own words.
    pub fn details(self, details: impl IntoIterator<Item = impl ToString>) -> Self {
        self.with(details.into_iter().map(|detail| Detail::Text(detail.to_string())))
    }

    /// Adds details that Shipway has words for.
    pub fn with(mut self, details: impl IntoIterator<Item = Detail>) -> Self {
        self.details.extend(details);
        self
    }

    pub fn outputs(self, outputs: Outputs) -> Self {
        Self { outputs, ..self }
    }
}
