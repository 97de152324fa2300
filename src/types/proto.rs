//! Protobuf messages as types, by the JSON that a gRPC step makes of them.

use prost_reflect::{FieldDescriptor, Kind as Proto, MessageDescriptor};

use super::shape::{Kind, Object, Origin, Others, Shape, Shapes, Type};

#[derive(Clone)]
pub struct Message {
    pub descriptor: MessageDescriptor,
    /// A request may spell a field in two ways, and have others.
    pub is_request: bool,
}

impl Message {
    pub fn shapes<'a>(&self) -> Option<Shapes<'a>> {
        // Each of these has JSON of its own.
        if self.descriptor.package_name() == "google.protobuf" {
            return None;
        }
        let mut object =
            Object::closed(self.descriptor.fields().map(|it| (it.json_name().to_owned(), self.field(&it))));
        if self.is_request {
            object
                .fields
                .extend(self.descriptor.fields().map(|it| (it.name().to_owned().into(), self.field(&it).into())));
            object.others = Others::Some(Type::Any);
        }
        Some([Shape::new(Kind::Object(object.into()), Origin::Tree)].into())
    }

    fn field<'a>(&self, field: &FieldDescriptor) -> Type<'a> {
        let one = match field.kind() {
            Proto::Message(entry) if field.is_map() => {
                return Type::object(Object::of_any(self.field(&entry.map_entry_value_field())), Origin::Tree);
            }
            Proto::Message(descriptor) => Type::Message(Self { descriptor, is_request: self.is_request }),
            Proto::Enum(values) => {
                let values = values.values().map(|it| it.name().into()).collect();
                let by_number = self.is_request.then(|| Shape::new(Kind::Integer, Origin::Tree));
                Type::of([Shape { kind: Kind::String, values, origin: Origin::Tree }].into_iter().chain(by_number))
            }
            Proto::Bool => Type::plain(Kind::Boolean),
            Proto::String | Proto::Bytes => Type::plain(Kind::String),
            _ if self.is_request => Type::union([Kind::Number, Kind::String].map(Type::plain)),
            Proto::Double | Proto::Float => Type::plain(Kind::Number),
            _ => Type::plain(Kind::Integer),
        };
        if field.is_list() { Type::plain(Kind::list(one)) } else { one }
    }
}
