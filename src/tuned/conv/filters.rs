//! A convolution's weights, rearranged into the panels that a tile reads.

use std::ops::Range;

use super::Direction;
use crate::kernel::buffer::Buffer;
use crate::kernel::conv::Conv;
use crate::kernel::gemm::Matrix;
use crate::kernel::gemm::pack::{Panels, transpose};
use crate::kernel::parallel;
use crate::kernel::vector::Vector;

/// Weights `[groups, out_channels, in_channels, taps]`, seen in one direction as a matrix for each
/// group, with a row for each tap and source channel, and a column for each target channel.
#[derive(Clone, Copy)]
pub(super) struct Filters<'a> {
    pub(super) weights: &'a [f32],
    pub(super) conv: Conv,
    pub(super) direction: Direction,
}

impl Filters<'_> {
    /// The panels of every group.
    pub(super) fn pack<V: Vector>(&self) -> Buffer<f32> {
        let [sources, _] = self.direction.channels(self.conv);
        self.for_each_panel::<V>(taps(self.conv) * sources, &|group, cols, panel| {
            self.pack_panel::<V>(group, cols, panel);
        })
    }

    /// A buffer that `fill(group, columns, panel)` has filled with panels of `depth` rows.
    pub(super) fn for_each_panel<V: Vector>(&self, depth: usize, fill: &PanelTask) -> Buffer<f32> {
        let ([_, targets], width) = (self.direction.channels(self.conv), Panels::<V>::WIDTH);
        let (group_size, per_group) = (Panels::<V>::size(depth, targets), targets.div_ceil(width));
        let mut packed = Buffer::dirty(self.conv.groups * group_size);
        let panels: Vec<_> = packed
            .chunks_mut(group_size)
            .flat_map(|group| group.chunks_mut(depth * width))
            .collect();
        parallel::for_each_part(panels.into_iter(), &|i, panel| {
            let first = i % per_group * width;
            fill(i / per_group, first..targets.min(first + width), panel);
        });
        packed
    }

    /// Overwrites `panel` with these columns of one group's matrix.
    pub(super) fn pack_panel<V: Vector>(
        &self,
        group: usize,
        cols: Range<usize>,
        panel: &mut [f32],
    ) {
        let (Conv { in_channels, out_channels, .. }, taps) = (self.conv, taps(self.conv));
        let (patch, width) = (in_channels * taps, cols.len().next_multiple_of(V::LANES));
        let weights =
            Matrix::row_major(&self.weights[group * out_channels * patch..], out_channels, patch);
        match self.direction {
            Direction::Forward => {
                let mut places = Vec::with_capacity(patch);
                for channel in 0..in_channels {
                    places.extend((0..taps).map(|tap| (tap * in_channels + channel) * width));
                }
                transpose::<V>(
                    weights.block(cols, 0..patch),
                    #[inline(always)]
                    |p, j, values| {
                        values.store(&mut panel[places[p] + j..][..V::LANES]);
                    },
                );
            }
            Direction::Backward if taps == 1 => {
                _ = Panels::<V>::pack(weights.block(0..out_channels, cols), panel)
            }
            Direction::Backward => {
                for filter in 0..out_channels {
                    let channels = Matrix::row_major(
                        &weights.data[filter * patch + cols.start * taps..],
                        cols.len(),
                        taps,
                    );
                    transpose::<V>(
                        channels,
                        #[inline(always)]
                        |tap, j, values| {
                            values.store(
                                &mut panel[(tap * out_channels + filter) * width + j..][..V::LANES],
                            );
                        },
                    );
                }
            }
        }
    }
}

type PanelTask<'a> = dyn Fn(usize, Range<usize>, &mut [f32]) + Sync + 'a;

/// The taps of the window.
pub(super) fn taps(conv: Conv) -> usize {
    conv.y.kernel * conv.x.kernel
}
