//! Draws the rates as a bar chart, for `docs/reference/performance.md`.

const PATH: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/speed.svg");
const ROW: usize = 30;
const LABELS: f64 = 230.;
const BARS: f64 = 400.;

/// The first two bars are the ones to beat.
pub fn save(rates: &[(&str, f64)]) {
    let scale = BARS / rates.iter().map(|(_, rate)| *rate).fold(0., f64::max);
    let (height, baseline) = (ROW * rates.len() + 50, LABELS + rates[0].1.max(rates[1].1) * scale);
    let bars = rates.iter().enumerate().map(|(row, (name, rate))| {
        let (top, width, colour) =
            (40 + ROW * row, rate * scale, if row < 2 { "#8c959f" } else { "#0969da" });
        let (label, value, line) = (LABELS - 8., LABELS + width + 6., top + 15);
        format!(
            "<text x='{label}' y='{line}' text-anchor='end'>{name}</text>\
             <rect x='{LABELS}' y='{top}' width='{width:.0}' height='20' fill='{colour}'/>\
             <text x='{value:.0}' y='{line}'>{rate:.0}</text>\n"
        )
    });
    let svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='700' height='{height}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='{LABELS}' y='24' font-weight='bold'>Requests a second, median of the rounds</text>\n{}\
         <path d='M{baseline:.0} 34 V{}' stroke='black' stroke-dasharray='3'/>\n</svg>\n",
        bars.collect::<String>(),
        height - 14,
    );
    std::fs::write(PATH, svg).unwrap();
    eprintln!("The chart is in {PATH}");
}
