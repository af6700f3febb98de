//! Maintenance windows.

use jiff::{
    Timestamp, ToSpan,
    civil::{DateTime, Time},
    tz::{AmbiguousOffset, TimeZone, TimeZoneDatabase},
};
use sower_proto::{Reason, Seed, Window, stalled};

use crate::Problem;

/// When the first of `windows` is next open: `now` if one is, or if there are none. One that cannot be
/// read never opens.
pub(super) fn opens(windows: &[Window], now: Timestamp) -> Option<Timestamp> {
    if windows.is_empty() {
        return Some(now);
    }
    windows.iter().filter_map(|window| next(window, now)).min()
}

/// What is wrong with the windows of `seed`, if anything.
pub(crate) fn fault(seed: &Seed) -> Option<Problem> {
    let unknown = seed.spec.maintenance.iter().find(|window| zone(window).is_none())?.time_zone.as_ref()?;
    let why = format!(
        "maintenance: there is no time zone {unknown:?}, so that window never opens; write a name such as Europe/Berlin"
    );
    Some(Problem::new(Reason::of::<Seed>(&seed.metadata), stalled!(InvalidWindow, "{why}")))
}

fn zone(window: &Window) -> Option<TimeZone> {
    TimeZoneDatabase::bundled().get(window.time_zone.as_deref().unwrap_or("UTC")).ok()
}

fn next(window: &Window, now: Timestamp) -> Option<Timestamp> {
    let (zone, begin, end): (_, Time, Time) =
        (zone(window)?, window.begin.parse().ok()?, window.end.parse().ok()?);
    // Two weeks, as a change of the clocks can swallow one week's window whole.
    let days = zone.to_datetime(now).date().yesterday().ok()?.series(1.day()).take(17);
    let is_listed =
        |weekday: i8| window.days.is_empty() || window.days.iter().any(|day| *day as i8 == weekday);
    days.filter(|day| is_listed(day.weekday().to_monday_zero_offset())).find_map(|day| {
        let last_day = if end > begin { day } else { day.tomorrow().ok()? };
        let from = reached(&zone, day.to_datetime(begin))?.max(now);
        (from < reached(&zone, last_day.to_datetime(end))?).then_some(from)
    })
}

/// The first moment at which the clocks of `zone` show `time`, or have jumped past it.
fn reached(zone: &TimeZone, time: DateTime) -> Option<Timestamp> {
    let ambiguous = zone.to_ambiguous_timestamp(time);
    let earlier = ambiguous.earlier().ok()?;
    match ambiguous.offset() {
        AmbiguousOffset::Gap { .. } => zone.following(earlier).next().map(|jump| jump.timestamp()),
        _ => Some(earlier),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn berlin(days: &[&str], begin: &str, end: &str, now: &str) -> String {
        let window = json!({"days": days, "begin": begin, "end": end, "timeZone": "Europe/Berlin"});
        opens(&[serde_json::from_value(window).unwrap()], now.parse().unwrap()).unwrap().to_string()
    }

    #[test]
    fn a_window_across_midnight_belongs_to_the_day_on_which_it_begins() {
        let saturday = |now| berlin(&["Sat"], "22:00", "02:00", now);
        assert_eq!(saturday("2026-01-03T00:30:00Z"), "2026-01-03T21:00:00Z");
        assert_eq!(saturday("2026-01-04T00:59:59Z"), "2026-01-04T00:59:59Z");
        assert_eq!(saturday("2026-01-04T01:00:00Z"), "2026-01-10T21:00:00Z");
    }

    #[test]
    fn the_clocks_going_forward_shorten_a_window_and_never_move_it_later() {
        // At 01:00 UTC, 02:00 becomes 03:00.
        assert_eq!(berlin(&["Sun"], "02:30", "04:00", "2026-03-29T00:00:00Z"), "2026-03-29T01:00:00Z");
        assert_eq!(berlin(&["Sat"], "22:00", "02:30", "2026-03-29T01:00:00Z"), "2026-04-04T20:00:00Z");
        assert_eq!(berlin(&["Sun"], "02:10", "02:50", "2026-03-28T00:00:00Z"), "2026-04-05T00:10:00Z");
    }

    #[test]
    fn the_clocks_going_back_do_not_open_a_window_twice() {
        // At 01:00 UTC, 03:00 becomes 02:00.
        assert_eq!(berlin(&["Sat"], "22:00", "02:30", "2026-10-25T01:10:00Z"), "2026-10-31T21:00:00Z");
        assert_eq!(berlin(&["Sat"], "22:00", "04:00", "2026-10-25T02:59:00Z"), "2026-10-25T02:59:00Z");
    }

    proptest! {
        #[test]
        fn a_window_is_open_when_the_local_clock_is_inside_it(
            name in prop::sample::select(vec!["UTC", "Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu"]),
            (begin, end, day) in (0..1440, 0..1440, 0..7_i8),
            (week, minute) in (prop::sample::select(vec![0, 12, 13, 35, 39, 42]), 0..10_080_i64),
        ) {
            let clock = |minutes: i32| format!("{:02}:{:02}", minutes / 60, minutes % 60);
            let days = [["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"][usize::try_from(day).unwrap()]];
            let window: Window = serde_json::from_value(json!({"days": days, "begin": clock(begin), "end": clock(end), "timeZone": name})).unwrap();
            let now = "2026-01-01T00:00:00Z".parse::<Timestamp>().unwrap() + (week * 10_080 + minute).minutes();
            let zone = zone(&window).unwrap();
            let local = zone.to_datetime(now);
            prop_assume!(!zone.to_ambiguous_timestamp(local).is_ambiguous());
            let days_since = i32::from((local.weekday().to_monday_zero_offset() - day).rem_euclid(7));
            let shown = days_since * 1440 + i32::from(local.hour()) * 60 + i32::from(local.minute());
            let inside = (begin..if end > begin { end } else { end + 1440 }).contains(&shown);
            let opens = next(&window, now).unwrap();
            prop_assert_eq!(opens == now, inside);
            prop_assert_eq!(next(&window, opens), Some(opens));
        }
    }
}
