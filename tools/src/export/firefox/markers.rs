//! The kinds of marker.

use fxprof_processed_profile as fx;

pub struct Collection {
    pub vm: u32,
    pub category: fx::CategoryHandle,
}

impl fx::StaticSchemaMarker for Collection {
    const UNIQUE_MARKER_TYPE_NAME: &'static str = "LuaCollection";
    const TABLE_LABEL: Option<&'static str> = Some("VM {marker.data.vm}");
    const LOCATIONS: fx::MarkerLocations = fx::MarkerLocations::MARKER_CHART
        .union(fx::MarkerLocations::MARKER_TABLE)
        .union(fx::MarkerLocations::TIMELINE_MEMORY);
    const FIELDS: &'static [fx::StaticSchemaMarkerField] = &[fx::StaticSchemaMarkerField {
        key: "vm",
        label: "VM",
        format: fx::MarkerFieldFormat::Integer,
        flags: fx::MarkerFieldFlags::empty(),
    }];

    fn name(&self, profile: &mut fx::Profile) -> fx::StringHandle {
        profile.intern_string("Collection completed")
    }

    fn category(&self, _: &mut fx::Profile) -> fx::CategoryHandle {
        self.category
    }

    fn string_field_value(&self, _: u32) -> fx::StringHandle {
        unreachable!("no field is a text")
    }

    fn number_field_value(&self, _: u32) -> f64 {
        self.vm.into()
    }
}

/// A wait or a stall.
pub struct Span {
    pub name: fx::StringHandle,
    pub detail: fx::StringHandle,
}

impl fx::StaticSchemaMarker for Span {
    const UNIQUE_MARKER_TYPE_NAME: &'static str = "LuaSpan";
    const CHART_LABEL: Option<&'static str> = Some("{marker.data.detail}");
    const TABLE_LABEL: Option<&'static str> = Some("{marker.data.detail}");
    const LOCATIONS: fx::MarkerLocations =
        fx::MarkerLocations::MARKER_CHART.union(fx::MarkerLocations::MARKER_TABLE);
    const FIELDS: &'static [fx::StaticSchemaMarkerField] = &[fx::StaticSchemaMarkerField {
        key: "detail",
        label: "Detail",
        format: fx::MarkerFieldFormat::String,
        flags: fx::MarkerFieldFlags::SEARCHABLE,
    }];

    fn name(&self, _: &mut fx::Profile) -> fx::StringHandle {
        self.name
    }

    fn category(&self, _: &mut fx::Profile) -> fx::CategoryHandle {
        fx::CategoryHandle::OTHER
    }

    fn string_field_value(&self, _: u32) -> fx::StringHandle {
        self.detail
    }

    fn number_field_value(&self, _: u32) -> f64 {
        unreachable!("no field is a number")
    }
}
