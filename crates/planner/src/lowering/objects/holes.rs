//! Fills in the references that an object's scalars hold.

use shipway_schema::manifest::{Hole, Object, Piece, group_and_kind};
use shipway_schema::stack::Data;
use shipway_schema::{Expr, Json};

use crate::lowering::resolve::resolver::Resolver;

/// The object's body, with its holes filled.
pub(super) fn fill(resolver: &mut Resolver<'_, '_>, object: &Object) -> Expr {
    if object.holes.is_empty() {
        return Expr::literal(object.body.clone());
    }
    Filler { resolver, object, pointer: String::new() }.value(&object.body)
}

struct Filler<'f, 'a, 'd> {
    resolver: &'f mut Resolver<'a, 'd>,
    object: &'f Object,
    /// The JSON Pointer of the value that is being filled.
    pointer: String,
}

impl Filler<'_, '_, '_> {
    fn value(&mut self, value: &Json) -> Expr {
        if let Some(hole) = self.object.holes.get(&self.pointer) {
            return self.hole(hole);
        }
        match value {
            Json::Array(items) => {
                Expr::list(items.iter().enumerate().map(|(index, item)| self.child(&index.to_string(), item)))
            }
            Json::Object(fields) => {
                Expr::object(fields.iter().map(|(key, field)| (key.clone(), self.child(key, field))))
            }
            scalar => Expr::literal(scalar.clone()),
        }
    }

    fn child(&mut self, step: &str, value: &Json) -> Expr {
        let parent_length = self.pointer.len();
        self.pointer.push('/');
        self.pointer.push_str(&step.replace('~', "~0").replace('/', "~1"));
        let filled = self.value(value);
        self.pointer.truncate(parent_length);
        filled
    }

    fn hole(&mut self, hole: &Hole) -> Expr {
        let pieces: Vec<_> = hole.pieces.iter().map(|piece| self.piece(piece)).collect();
        if hole.is_typed
            && let [only] = &pieces[..]
        {
            let number_or_boolean = only.as_text().and_then(|text| Data::typed(&text));
            return number_or_boolean.map_or_else(|| only.clone(), Expr::literal);
        }
        Expr::concat(pieces)
    }

    fn piece(&mut self, piece: &Piece) -> Expr {
        match piece {
            Piece::Secret(name) => Expr::secret(name),
            Piece::Text(template) => {
                let value = self.resolver.value(template);
                if !self.is_in_secret_data() {
                    let place = format!("an object other than a Secret's data ({})", self.object.origin);
                    self.resolver.forbid_secrets(&value, &place);
                }
                value.expr
            }
        }
    }

    fn is_in_secret_data(&self) -> bool {
        group_and_kind(&self.object.body) == ("", "Secret")
            && (self.pointer.starts_with("/data/") || self.pointer.starts_with("/stringData/"))
    }
}
