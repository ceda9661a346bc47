//! The instructions that probing uses where the processor has them.
#![allow(unsafe_code)]

use super::hash::Bits;
use super::lines::Line;
use bitvec::{order::Lsb0, view::BitView};

/// Proof that the processor has a set of instructions.
pub trait Cpu: Copy {
    /// Runs `work` as compiled for them. That reaches only what is inlined into it.
    fn run<T>(self, work: impl FnOnce() -> T) -> T;

    /// It does not stop at a clear bit: that branch is a coin toss, and costs more than the others.
    fn has_all(self, line: &Line, bits: Bits) -> bool;
}

/// Evaluates an expression with the best [`Cpu`] that this machine is.
macro_rules! with_best_cpu {
    (|$cpu:ident| $work:expr) => {
        'found: {
            #[cfg(target_arch = "x86_64")]
            if let Some($cpu) = $crate::filter::cpu::Avx2::detect() {
                break 'found $crate::filter::cpu::Cpu::run(
                    $cpu,
                    #[inline(always)]
                    || $work,
                );
            }
            let $cpu = $crate::filter::cpu::AnyCpu;
            break 'found $crate::filter::cpu::Cpu::run($cpu, || $work);
        }
    };
}
pub(super) use with_best_cpu;

#[derive(Clone, Copy)]
pub struct AnyCpu;

impl Cpu for AnyCpu {
    #[inline(never)]
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }

    #[inline(always)]
    fn has_all(self, line: &Line, bits: Bits) -> bool {
        let line = line.view_bits::<Lsb0>();
        bits.positions().fold(true, |all, position| all & line[position])
    }
}

/// AVX2, with the bit instructions that came with it.
#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy)]
pub struct Avx2(());

#[cfg(target_arch = "x86_64")]
impl Avx2 {
    #[inline(always)]
    pub fn detect() -> Option<Self> {
        use std::arch::is_x86_feature_detected as has;
        (has!("avx2") && has!("bmi1") && has!("bmi2") && has!("lzcnt")).then_some(Self(()))
    }
}

#[cfg(target_arch = "x86_64")]
impl Cpu for Avx2 {
    #[inline(always)]
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `self` proves that the processor has these.
        unsafe { with_avx2(work) }
    }

    /// Each lane takes one position, picks that 32-bit word of the line, and moves the bit to its sign.
    #[inline(always)]
    fn has_all(self, line: &Line, bits: Bits) -> bool {
        use std::arch::x86_64::*;
        let [low, high]: [__m256; 2] = bytemuck::cast(line.each_ref().map(|word| word.get()));
        // The even lanes have the first four positions, and the odd lanes the rest.
        const LANES: [i32; 8] = [0, 0x01, 0x05, 0x15, 0x55, 0x57, 0x5f, 0x7f];
        let lanes = LANES[usize::from(bits.count) % 8];
        // SAFETY: `self` proves that the processor has these, and none of them touches memory.
        unsafe {
            let word = _mm256_set1_epi64x(bits.word as i64);
            let even = _mm256_srlv_epi64(word, _mm256_setr_epi64x(0, 9, 18, 27));
            let odd = _mm256_srlv_epi64(word, _mm256_setr_epi64x(4, 13, 22, 31));
            let positions = _mm256_blend_epi32::<0xaa>(even, odd);
            let index = _mm256_srli_epi32::<5>(positions);
            let words = _mm256_blendv_ps(
                _mm256_permutevar8x32_ps(low, index),
                _mm256_permutevar8x32_ps(high, index),
                _mm256_castsi256_ps(_mm256_slli_epi32::<23>(positions)),
            );
            let to_sign = _mm256_andnot_si256(positions, _mm256_set1_epi32(31));
            let signs = _mm256_sllv_epi32(_mm256_castps_si256(words), to_sign);
            !_mm256_movemask_ps(_mm256_castsi256_ps(signs)) & lanes == 0
        }
    }
}

/// Asks the processor to fetch memory that is about to be used.
#[inline(always)]
pub fn prefetched<T>(value: &T) -> &T {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint that cannot fault, and every x86-64 processor has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(value).cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch is a hint that cannot fault, and every arm64 processor has it.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) value, options(nostack, readonly, preserves_flags));
    }
    value
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::filter::hash::{Hash, MAX_BITS_PER_LINE};

    #[test]
    fn every_cpu_needs_exactly_the_items_bits() {
        let mut rng = fastrand::Rng::with_seed(1);
        for count in (1..=MAX_BITS_PER_LINE).cycle().take(7000) {
            let bits = Hash(rng.u128(..)).bits(0, 0, count);
            let answers = |words: [u64; 8]| {
                let line = words.map(Into::into);
                [AnyCpu.has_all(&line, bits), with_best_cpu!(|cpu| cpu.has_all(&line, bits))]
            };
            let mut just_those = [0; 8];
            for position in bits.positions() {
                just_those[position / 64] |= 1 << (position % 64);
                let mut all_others = [u64::MAX; 8];
                all_others[position / 64] ^= 1 << (position % 64);
                assert_eq!(answers(all_others), [false; 2]);
            }
            assert_eq!(answers(just_those), [true; 2]);
        }
    }
}
