//! Oracle. All but the tests in `stand_in` and `native` are written for a real server too; see `site`.

mod changes;
mod modes;
mod native;
pub mod site;
mod stand_in;
mod values;

use rowferry_testkit::{Engine, NULL, Need, Store, Topic};

const POSTGRES: &[Engine] = &[Engine::Postgres];

pub fn register(topic: &mut Topic) {
    native::register(topic);
    let mut topic = topic.needing(Need::Jdk);
    let topic = &mut topic.needing(Need::Jars);
    topic.each("values_out_of_oracle", POSTGRES, values::out_of_oracle);
    topic.each("values_into_oracle", POSTGRES, values::into_oracle);
    topic.each("design", POSTGRES, values::design);
    #[cfg(feature = "jdbc")]
    topic.each("conformance", POSTGRES, |postgres| {
        let site = site::Site::new(postgres);
        crate::jdbc::conformance::check(&site.url, &site.class_path, postgres);
    });
    topic.each("stand_in::geometries", POSTGRES, stand_in::geometries);
    topic.each("modes", POSTGRES, modes::modes);
    topic.each("changes_into_oracle", POSTGRES, changes::into_oracle);
    topic.each("changes_by_triggers", POSTGRES, changes::by_triggers);
    topic.each("stand_in::slices_and_load_mode", POSTGRES, stand_in::slices_and_load_mode);
    topic.each("stand_in::a_counter_left_behind", POSTGRES, stand_in::counter_left_behind);
    topic.each("stand_in::replacement_characters", POSTGRES, stand_in::replacement_characters);
    topic.each("stand_in::a_merge_past_a_trigger", POSTGRES, stand_in::merge_past_a_trigger);
    topic.each("stand_in::character_sets", POSTGRES, stand_in::character_sets);
}

/// A query's rows, as the site gives its own.
fn lines(store: &Store, query: &str) -> Vec<String> {
    store.query(query).iter().map(|row| row.join("|").replace(NULL, "NULL")).collect()
}
