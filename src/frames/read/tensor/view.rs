//! A tensor, or one picture in it, whose values are still where the file put them.

use std::cell::RefCell;
use std::io;

use itertools::Itertools;

use super::gather::{Axis, gather, is_in_order, plane_axis, reach};
use super::store::{Span, zeroed};
use super::{ReadError, ReadResult, limits};
use crate::frames::{Form, Frame, FrameHash, FrameKind, Scalar, hash};

/// The most planes that are read one by one, since each costs a system call.
const MOST_PLANES: usize = 64;

/// How one element is stored.
#[derive(Clone, Copy)]
pub struct Encoding {
    scalar: Scalar,
    /// Whether it is complex, which is read as a last axis of the real and the imaginary part.
    is_complex: bool,
    pub is_big_endian: bool,
}

impl Encoding {
    /// The encoding with a scalar's name, or with `c` and the bits of a complex number.
    pub fn named(name: &str) -> Option<Self> {
        let half = name.strip_prefix('c').and_then(|bits| bits.parse::<u32>().ok());
        let scalar = half.map_or(name.to_owned(), |bits| format!("f{}", bits / 2)).parse().ok()?;
        Some(Self { scalar, is_complex: half.is_some(), is_big_endian: false })
    }

    pub fn size(self) -> usize {
        self.scalar.size() << usize::from(self.is_complex)
    }
}

#[derive(Clone)]
pub struct TensorView {
    pub form: Form,
    strides: Vec<usize>,
    /// The bytes that hold every value. The first value comes after `offset` others.
    pub span: Span,
    offset: usize,
    is_big_endian: bool,
}

impl TensorView {
    /// A tensor with no gaps at the start of `span`, in C's order or in Fortran's.
    pub fn packed(span: &Span, of: Encoding, shape: &[usize], fortran: bool) -> ReadResult<Self> {
        limits::tensor(shape, of.size())?;
        let faster = |axis: usize| if fortran { &shape[..axis] } else { &shape[axis + 1..] };
        let strides: Vec<_> = (0..shape.len()).map(|axis| faster(axis).iter().product()).collect();
        Self::strided(span, of, shape, &strides)
    }

    /// A tensor at the start of `span`, with `steps` elements from one index to the next. An element of
    /// 4-bit floats is a byte with two of them, which become a last axis.
    pub fn strided(
        span: &Span,
        of: Encoding,
        shape: &[usize],
        steps: &[usize],
    ) -> ReadResult<Self> {
        limits::tensor(shape, of.size())?;
        let (mut shape, mut strides) = (shape.to_vec(), steps.to_vec());
        let mut span = span.clone();
        if of.scalar == Scalar::F4 {
            let axes = Vec::from_iter(
                shape.iter().zip(&strides).map(|(&size, &stride)| Axis { size, stride }),
            );
            let pairs = span.part(0, reach(&axes) as u64)?;
            span =
                Span::of(pairs.bytes()?.iter().flat_map(|pair| [pair << 4, pair & 0xf0]).collect());
        }
        if of.is_complex || of.scalar == Scalar::F4 {
            strides.iter_mut().for_each(|stride| *stride = stride.saturating_mul(2));
            shape.push(2);
            strides.push(1);
        }
        let form = Form { kind: FrameKind::Tensor, scalar: of.scalar, shape };
        let is_big_endian = of.is_big_endian && of.scalar.size() > 1;
        let mut view = Self { form, strides, span, offset: 0, is_big_endian };
        view.span = view.span_of(&view.axes(), 0)?;
        Ok(view)
    }

    /// How each element of a whole storage is stored.
    pub fn encoding(&self) -> Encoding {
        let (scalar, is_big_endian) = (self.form.scalar, self.is_big_endian);
        Encoding { scalar, is_complex: self.form.shape.len() > 1, is_big_endian }
    }

    /// The tensor with its first axes in another order. None unless `order` names each once.
    pub fn transposed(mut self, order: &[usize]) -> Option<Self> {
        let (shape, strides) = (self.form.shape.clone(), self.strides.clone());
        for (place, &axis) in order.iter().enumerate() {
            (*self.form.shape.get_mut(place)?, self.strides[place]) =
                (*shape.get(axis)?, strides[axis]);
        }
        order.iter().copied().sorted().eq(0..order.len()).then_some(self)
    }

    /// The picture along the `inner` axes, at the given place on each of the others.
    pub fn picture(&self, at: impl Iterator<Item = (usize, usize)>, inner: &[usize]) -> Self {
        let along = |all: &[usize]| inner.iter().map(|&axis| all[axis]).collect();
        Self {
            form: Form { kind: FrameKind::Picture, shape: along(&self.form.shape), ..self.form },
            strides: along(&self.strides),
            offset: at.map(|(axis, index)| index * self.strides[axis]).sum(),
            span: self.span.clone(),
            ..*self
        }
    }

    fn axes(&self) -> Vec<Axis> {
        let sizes = self.form.shape.iter();
        sizes.zip(&self.strides).map(|(&size, &stride)| Axis { size, stride }).collect()
    }

    /// The bytes that the axes reach, starting `skip` values after the first.
    fn span_of(&self, axes: &[Axis], skip: usize) -> ReadResult<Span> {
        let size = self.form.scalar.size();
        let length = reach(axes).checked_mul(size).ok_or_else(ReadError::cut_off)?;
        self.span.part(((self.offset + skip) * size) as u64, length as u64)
    }

    /// The axis of planes that lie far apart, as the colours of a `[3, T, H, W]` video do.
    fn distant_planes(&self) -> Option<usize> {
        let mut axes = self.axes();
        let (axis, planes) = axes.iter().copied().enumerate().max_by_key(|(_, it)| it.stride)?;
        let was_sparse = is_sparse(&axes);
        axes.remove(axis);
        (was_sparse && planes.size <= MOST_PLANES && !is_sparse(&axes)).then_some(axis)
    }

    /// Whether reading it would mean reading far more than it holds.
    pub(super) fn is_scattered(&self) -> bool {
        is_sparse(&self.axes()) && self.distant_planes().is_none()
    }

    pub(super) fn in_memory(&self) -> ReadResult<Self> {
        Ok(Self { span: Span::of(self.span.bytes()?.into_owned()), ..self.clone() })
    }

    pub fn load(&self) -> ReadResult<Frame> {
        let (mut axes, size) = (self.axes(), self.form.scalar.size());
        let span = match self.distant_planes().filter(|_| !self.span.is_in_memory()) {
            None => self.span_of(&axes, 0)?,
            Some(axis) => {
                let planes = axes.remove(axis);
                let mut joined = zeroed(planes.size * reach(&axes) * size)?;
                for (index, plane) in joined.chunks_exact_mut(reach(&axes) * size).enumerate() {
                    self.span_of(&axes, index * planes.stride)?.read_at(plane, 0)?;
                }
                axes.insert(axis, Axis { stride: reach(&axes), ..planes });
                Span::of(joined)
            }
        };
        let stored = span.bytes()?;
        let mut bytes = if is_in_order(&axes) {
            stored.into_owned()
        } else {
            let mut bytes = zeroed(self.form.shape.iter().product::<usize>() * size)?;
            gather(&stored, &axes, size, &mut bytes);
            bytes
        };
        if self.is_big_endian {
            bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse);
        }
        Ok(Frame::new(self.form.clone(), bytes))
    }

    /// Hashes it piece by piece, each while it is in the cache. None if it has to be loaded.
    pub fn hash_in_place(&self) -> ReadResult<Option<FrameHash>> {
        let (axes, size) = (self.axes(), self.form.scalar.size());
        let planes = plane_axis(&axes).filter(|planes| planes.size <= MOST_PLANES);
        if self.is_big_endian || (planes.is_none() && !is_in_order(&axes)) {
            return Ok(None);
        }
        let span = self.span_of(&axes, 0)?;
        let read = |buffer: &mut [u8], at| match planes {
            Some(planes) => read_across(&span, planes, size, buffer, at as usize),
            None => span.read_at(buffer, at),
        };
        let [height, width, channels] = self.form.grid();
        if self.form.has_optional_channels() && channels > 1 {
            // One pixel that needs every channel shows that the picture keeps them.
            let mut row = vec![0; width * channels * size];
            let middle = height / 2 * row.len();
            read(&mut row, middle as u64)?;
            let form = Form::picture(self.form.kind, self.form.scalar, [1, width, channels]);
            if Frame::new(form.clone(), row).form != form {
                return Ok(None);
            }
        }
        Ok(Some(hash::in_pieces(&self.form, (height * width * channels * size) as u64, read)?))
    }
}

/// Reads from a picture that is stored plane by plane as if it were stored pixel by pixel.
fn read_across(span: &Span, planes: Axis, size: usize, to: &mut [u8], at: usize) -> io::Result<()> {
    thread_local!(static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
    let pixel = planes.size * size;
    let (first, count) = (at / pixel, (at % pixel + to.len()).div_ceil(pixel));
    BUFFER.with_borrow_mut(|buffer| {
        buffer.resize(buffer.len().max(count * pixel), 0);
        let stored = &mut buffer[..count * pixel];
        for (index, plane) in stored.chunks_exact_mut(count * size).enumerate() {
            span.read_at(plane, ((index * planes.stride + first) * size) as u64)?;
        }
        // A piece may begin and end within a pixel. Those few bytes are placed one by one.
        let head = (at.next_multiple_of(pixel) - at).min(to.len());
        let whole = (to.len() - head) / pixel;
        for index in (0..head).chain(head + whole * pixel..to.len()) {
            let (place, within) = ((at + index) / pixel - first, (at + index) % pixel);
            to[index] = stored[(within / size * count + place) * size + within % size];
        }
        if whole > 0 {
            let axes = [Axis { size: whole, stride: 1 }, Axis { stride: count, ..planes }];
            let skipped = usize::from(head > 0) * size;
            gather(&stored[skipped..], &axes, size, &mut to[head..][..whole * pixel]);
        }
        Ok(())
    })
}

fn is_sparse(axes: &[Axis]) -> bool {
    reach(axes) > 2 * axes.iter().map(|axis| axis.size).product::<usize>()
}
