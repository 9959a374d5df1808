//! Generates `docs/schemas` from the types, and fails if what is there is out of date.

use std::path::Path;
use std::{env, fs};

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;

use crate::experiment::Keys;
use crate::frames::tests::ListingJson;
use crate::judge::Snapshot;
use crate::report::check::Report;
use crate::report::compare::CompareReport;
use crate::report::diff::{DiffReport, RunsReport};
use crate::report::draws::DrawReport;
use crate::report::flags::FlagsReport;
use crate::report::overview::Failure;
use crate::report::sweep::SweepReport;

fn schema<T: JsonSchema>(name: &str, settings: SchemaSettings) -> (String, String) {
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.insert("title".into(), format!("seedprobe {name}").into());
    (format!("{name}.json"), serde_json::to_string_pretty(&schema).unwrap() + "\n")
}

#[test]
fn the_published_schemas_are_those_of_the_types() {
    let (read, written) =
        (SchemaSettings::draft2020_12, || SchemaSettings::draft2020_12().for_serialize());
    let schemas = [
        schema::<Snapshot>("baseline", read()),
        schema::<Report>("check", written()),
        schema::<CompareReport>("compare", written()),
        schema::<RunsReport>("diff-runs", written()),
        schema::<DiffReport>("diff", written()),
        schema::<Failure>("error", written()),
        schema::<FlagsReport>("flags", written()),
        schema::<ListingJson>("hash", written()),
        schema::<Keys>("probe", read()),
        schema::<SweepReport>("sweep", written()),
        schema::<DrawReport>("trace", written()),
    ];
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/schemas");
    for (name, text) in &schemas {
        if env::var("INSTA_UPDATE").is_ok_and(|it| it == "always") {
            fs::write(folder.join(name), text).unwrap();
        }
        let is_current = fs::read_to_string(folder.join(name)).is_ok_and(|it| it == *text);
        assert!(is_current, "{name} is out of date; run `INSTA_UPDATE=always cargo test schemas`");
    }
    assert_eq!(folder.read_dir().unwrap().count(), schemas.len());
}
