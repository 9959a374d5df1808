//! One decoded frame: its form and its values.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::ser::{Serialize, SerializeMap, Serializer};

use super::channels;
use super::scalar::Scalar;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Height and width, and channels unless it is grey.
    Picture,
    /// A picture whose channels are a video's own Y, U and V, and perhaps alpha.
    Yuv,
    /// Any shape, such as a layer's weights.
    Tensor,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Form {
    pub kind: Kind,
    pub scalar: Scalar,
    pub shape: Vec<usize>,
}

impl Form {
    pub fn picture(kind: Kind, scalar: Scalar, [height, width, channels]: [usize; 3]) -> Self {
        let shape = if channels == 1 { vec![height, width] } else { vec![height, width, channels] };
        Self { kind, scalar, shape }
    }

    /// A listing does not tell a picture from a tensor, so this goes by the shape.
    pub fn named(type_name: &str, shape: Vec<usize>) -> Option<Self> {
        shape.iter().try_fold(1_usize, |count, &size| count.checked_mul(size.max(1)))?;
        let (kind, scalar) = match (type_name, &shape[..]) {
            ("yuv8", _) => (Kind::Yuv, Scalar::U8),
            ("yuv16", _) => (Kind::Yuv, Scalar::U16),
            (_, [_, _] | [_, _, 3 | 4]) => (Kind::Picture, Scalar::named(type_name)?),
            _ => (Kind::Tensor, Scalar::named(type_name)?),
        };
        Some(Self { kind, scalar, shape })
    }

    pub fn type_name(&self) -> &'static str {
        match (self.kind, self.scalar) {
            (Kind::Yuv, Scalar::U8) => "yuv8",
            (Kind::Yuv, _) => "yuv16",
            _ => self.scalar.name(),
        }
    }

    pub fn shape_name(&self) -> String {
        let sizes: Vec<_> = self.shape.iter().map(usize::to_string).collect();
        if sizes.is_empty() { "scalar".to_owned() } else { sizes.join("x") }
    }

    /// Rows, columns, and the values in each cell: a picture's height, width and channels.
    pub fn grid(&self) -> [usize; 3] {
        match &self.shape[..] {
            [] => [1, 1, 1],
            [length] => [1, *length, 1],
            [rows, columns, rest @ ..] => [*rows, *columns, rest.iter().product()],
        }
    }

    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// Grey, colour or colour with alpha, in 8 or 16 bits: a form that `Frame::new` may narrow.
    pub(super) fn has_optional_channels(&self) -> bool {
        self.kind != Kind::Tensor
            && self.scalar.white().is_some()
            && matches!(self.shape[..], [_, _] | [_, _, 3 | 4])
    }

    /// Whether each value has its counterpart, once a grey or opaque picture is given channels.
    pub fn has_shape_of(&self, other: &Self) -> bool {
        let both_pictures = self.has_optional_channels() && other.has_optional_channels();
        self.shape == other.shape || (both_pictures && self.shape[..2] == other.shape[..2])
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.type_name(), self.shape_name())
    }
}

impl Serialize for Form {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut fields = to.serialize_map(Some(2))?;
        fields.serialize_entry("type", self.type_name())?;
        fields.serialize_entry("shape", &self.shape)?;
        fields.end()
    }
}

impl JsonSchema for Form {
    fn schema_name() -> Cow<'static, str> {
        "Form".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let shape = generator.subschema_for::<Vec<usize>>();
        json_schema!({
            "type": "object",
            "properties": {"type": {"type": "string"}, "shape": shape},
            "required": ["type", "shape"],
        })
    }
}

#[derive(Clone, Debug)]
pub struct Frame {
    pub form: Form,
    /// Little-endian values in the order of the shape.
    pub bytes: Vec<u8>,
}

impl Frame {
    /// Drops the channels that say nothing, so that equal pixels make equal frames.
    pub fn new(form: Form, bytes: Vec<u8>) -> Self {
        channels::narrow(Self { form, bytes })
    }

    pub fn values(&self) -> Vec<f64> {
        self.form.scalar.decode(&self.bytes)
    }

    /// A few at a time, which stay in the processor's cache.
    pub(super) fn values_in_parts(&self) -> impl Iterator<Item = Vec<f64>> {
        self.bytes.chunks(1 << 13).map(|part| self.form.scalar.decode(part))
    }

    pub fn has_nan(&self) -> bool {
        self.form.scalar.is_float() && self.values_in_parts().flatten().any(f64::is_nan)
    }

    #[cfg(test)]
    pub fn row(values: &[f32]) -> Self {
        let bytes = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        Self::new(Form::picture(Kind::Picture, Scalar::F32, [1, values.len(), 1]), bytes)
    }

    #[cfg(test)]
    pub fn pixels<const CHANNELS: usize>(pixels: &[[u8; CHANNELS]]) -> Self {
        let form = Form::picture(Kind::Picture, Scalar::U8, [1, pixels.len(), CHANNELS]);
        Self::new(form, pixels.concat())
    }
}
