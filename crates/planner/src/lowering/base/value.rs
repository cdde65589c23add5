//! A value for a spec, with what lowering must know about it.

use shipway_schema::{Expr, Need, Span};

#[derive(Clone)]
pub(crate) struct Value {
    pub expr: Expr,
    /// It holds a secret for certain. Outputs that it reads may turn out to hold one too.
    pub is_secret: bool,
    /// False if a reference in it has a problem, or if it breaks its schema.
    pub is_valid: bool,
    /// Where its text was written. For `${with.x}`, that is in the resource.
    pub span: Span,
}

impl Value {
    pub fn new(expr: Expr, span: Span) -> Self {
        Self { expr, is_secret: false, is_valid: true, span }
    }

    /// Stands in for a value whose problem is reported.
    pub fn invalid(span: Span) -> Self {
        Self { is_valid: false, ..Self::new(Expr::absent(), span) }
    }

    /// One value that `join` makes of several. It is secret if any part is, and valid if all are.
    pub fn joined(parts: Vec<Self>, span: Span, join: impl FnOnce(Vec<Expr>) -> Expr) -> Self {
        let is_secret = parts.iter().any(|part| part.is_secret);
        let is_valid = parts.iter().all(|part| part.is_valid);
        let expr = join(parts.into_iter().map(|part| part.expr).collect());
        Self { expr, is_secret, is_valid, span }
    }

    /// The outputs that it reads.
    pub fn needs(&self) -> Vec<Need> {
        let mut needs = Vec::new();
        Expr::needs(self.expr.as_json(), &mut needs);
        needs
    }
}
