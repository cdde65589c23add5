//! Finds the images that an object names.

use shipway_schema::Json;

/// The keys under which a pod lists its containers.
pub(crate) const CONTAINER_LISTS: [&str; 2] = ["containers", "initContainers"];

/// The image of each container in an object, at any depth, since custom resources have pod templates too.
pub fn images(value: &mut Json) -> Vec<&mut String> {
    match value {
        Json::Array(items) => items.iter_mut().flat_map(images).collect(),
        Json::Object(fields) => {
            let mut own = Vec::new();
            let mut nested = Vec::new();
            for (key, field) in fields {
                if !CONTAINER_LISTS.contains(&key.as_str()) {
                    nested.extend(images(field));
                } else if let Json::Array(containers) = field {
                    own.extend(containers.iter_mut().filter_map(image_of));
                }
            }
            own.extend(nested);
            own
        }
        _ => Vec::new(),
    }
}

fn image_of(container: &mut Json) -> Option<&mut String> {
    match container.get_mut("image")? {
        Json::String(image) => Some(image),
        _ => None,
    }
}
