//! Weighted random choices. They use only arithmetic that every machine rounds alike, so that the
//! shards of a campaign agree.

use faultgate_corpus::Rng;

/// Uniform from 0 to below 1.
pub fn unit(rng: &mut Rng) -> f64 {
    (rng.next_u64() >> 11) as f64 / (1u64 << 53) as f64
}

/// An index, with a chance in proportion to its weight. `None` if all are 0.
pub fn by_weight(weights: &[f64], rng: &mut Rng) -> Option<usize> {
    let mut left = unit(rng) * weights.iter().sum::<f64>();
    let mut positive = weights.iter().enumerate().filter(|(_, weight)| **weight > 0.0);
    let last = positive.clone().next_back();
    let found = positive.find(|(_, weight)| {
        left -= **weight;
        left < 0.0
    });
    found.or(last).map(|(index, _)| index)
}

#[cfg(test)]
mod tests {
    use faultgate_corpus::Seed;

    use super::*;

    #[test]
    fn weights_set_the_chances() {
        let (mut rng, mut counts) = (Rng::new(Seed(1)), [0; 4]);
        for _ in 0..4_000 {
            counts[by_weight(&[1.0, 0.0, 3.0, 0.0], &mut rng).unwrap()] += 1;
        }
        assert!((900..1_100).contains(&counts[0]) && counts[1] + counts[3] == 0, "{counts:?}");
        assert_eq!(by_weight(&[0.0], &mut rng), None);
    }
}
