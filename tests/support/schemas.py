"""Check JSON against a schema. jsonschema takes seconds to import, so only the tests that use it pay."""


def validate(data, schema):
    import jsonschema

    jsonschema.validate(data, schema)


def sbom_error(text):
    """None for valid CycloneDX 1.6."""
    from cyclonedx.schema import SchemaVersion
    from cyclonedx.validation.json import JsonStrictValidator

    return JsonStrictValidator(SchemaVersion.V1_6).validate_str(text)
