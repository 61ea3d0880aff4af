//! A line chart, laid out for the `chart` macro. Places are percentages, from the top left.

use serde::Serialize;

/// Of one series. More would not show.
const MOST_POINTS: usize = 200;

pub struct Series {
    pub name: String,
    /// In the order of x. No y is negative.
    pub points: Vec<(f64, f64)>,
}

/// A `Mark` shows a verdict at a point of a chart.
#[derive(Serialize)]
pub struct Mark {
    pub verdict: String,
    pub title: String,
    /// Its values, until the chart has made them places.
    pub across: f64,
    pub down: f64,
}

#[derive(Serialize)]
pub struct Chart {
    marks: Vec<Mark>,
    lines: Vec<Line>,
    /// Each is a label and its place.
    across: Vec<(String, f64)>,
    up: Vec<(String, f64)>,
    limit: Option<(String, f64)>,
}

#[derive(Serialize)]
struct Line {
    name: String,
    path: String,
    end: String,
    /// For those who cannot see it.
    summary: String,
}

impl Chart {
    /// `unit` follows each value of y. `None` if there is no point.
    pub fn of(all: Vec<Series>, unit: &str, limit: Option<(&str, f64)>) -> Option<Self> {
        Self::marked(all, Vec::new(), unit, limit)
    }

    /// Each of the marks has to be at a point of some series.
    pub fn marked(
        mut all: Vec<Series>,
        marks: Vec<Mark>,
        unit: &str,
        limit: Option<(&str, f64)>,
    ) -> Option<Self> {
        all.retain(|series| !series.points.is_empty());
        let points = || all.iter().flat_map(|series| &series.points);
        let left = points().map(|(x, _)| *x).reduce(f64::min)?;
        let right = points().map(|(x, _)| *x).fold(left + 1.0, f64::max);
        let highest = points().map(|(_, y)| *y).fold(limit.map_or(0.0, |(_, y)| y), f64::max);
        let rise = tick(if highest > 0.0 { highest } else { 1.0 });
        let top = rise * (highest / rise).ceil().max(1.0);
        let across = |x: f64| rounded(100.0 * (x - left) / (right - left));
        let down = |y: f64| rounded(100.0 - 100.0 * y / top);
        let amount = |y: f64| format!("{}{unit}", (y * 1e3).round() / 1e3);

        let line = |Series { name, points }: &Series| {
            let (first, last) = (points[0], points[points.len() - 1]);
            let shown = points.iter().step_by(points.len().div_ceil(MOST_POINTS)).chain([&last]);
            let places: Vec<_> =
                shown.map(|&(x, y)| format!("{},{}", across(x), down(y))).collect();
            Line {
                name: name.clone(),
                path: places.join(" "),
                end: places[places.len() - 1].clone(),
                summary: format!("from {} to {}", amount(first.1), amount(last.1)),
            }
        };
        let run = tick(right - left).max(1.0);
        let xs = multiples(run, left, right).map(|x| (x.to_string(), across(x)));
        let placed = |it: Mark| Mark { across: across(it.across), down: down(it.down), ..it };
        Some(Self {
            marks: marks.into_iter().map(placed).collect(),
            lines: all.iter().map(line).collect(),
            across: xs.collect(),
            up: multiples(rise, 0.0, top).map(|y| (amount(y), down(y))).collect(),
            limit: limit.map(|(name, y)| (format!("{name}: {}", amount(y)), down(y))),
        })
    }
}

/// 1, 2 or 5 times a power of ten, so that `range` has at most five of it.
pub fn tick(range: f64) -> f64 {
    let power = 10f64.powf((range / 5.0).log10().floor());
    let mut sizes = [1.0, 2.0, 5.0].into_iter().map(|times| times * power);
    sizes.find(|size| range <= 5.0 * size).unwrap_or(10.0 * power)
}

fn multiples(of: f64, from: f64, to: f64) -> impl Iterator<Item = f64> {
    ((from / of).ceil() as i64..=(to / of + 1e-9) as i64).map(move |count| count as f64 * of)
}

fn rounded(place: f64) -> f64 {
    (place * 100.0).round() / 100.0
}

#[cfg(test)]
mod tests {
    use super::*;

    fn series(points: impl IntoIterator<Item = (f64, f64)>) -> Vec<Series> {
        vec![Series { name: "a".into(), points: points.into_iter().collect() }]
    }

    #[test]
    fn the_axis_holds_the_limit_and_a_long_series_keeps_its_end() {
        let points = (0..=10_000).map(|x| (f64::from(x), f64::from(x) / 1e3));
        let chart = Chart::of(series(points), " s", Some(("SLO", 30.0))).unwrap();
        assert_eq!(chart.limit, Some(("SLO: 30 s".into(), 0.0)));
        assert_eq!(
            Vec::from_iter(chart.up.iter().map(|it| &it.0)),
            ["0 s", "10 s", "20 s", "30 s"]
        );
        let path = &chart.lines[0].path;
        assert!(path.starts_with("0,100 ") && path.ends_with(" 100,66.67"), "{path}");
        assert!(path.split(' ').count() <= MOST_POINTS + 1);
    }

    #[test]
    fn one_point_at_zero_is_drawn_and_none_is_not() {
        assert_eq!(Chart::of(series([(7.0, 0.0)]), "", None).unwrap().lines[0].path, "0,100 0,100");
        assert!(Chart::of(series([]), "", Some(("SLO", 1.0))).is_none());
    }
}
