"""The OpenAPI document as one page, with no script and nothing from another site."""

from collections.abc import Mapping
from typing import Any

from jinja2 import Environment

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{{ info.title }} API</title>
<style>
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
body { max-width: 56rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; width: 100% }
th, td { border-bottom: 1px solid #8885; padding: .3rem 1rem .3rem 0; text-align: left }
</style>
{% macro body(message) %}{% for kind, content in message.content.items() %}
{% set name = content.schema.get("$ref", "").split("/")[-1] %}
{% if name %}<a href="#{{ name }}">{{ name }}</a>{% else %}{{ kind }}{% endif %}
{% endfor %}{% endmacro %}
<h1>{{ info.title }} {{ info.version }}</h1>
<p>{{ info.summary }} For client generators: <a href="openapi.json">openapi.json</a>.</p>
{% for path, methods in paths.items() %}{% for method, call in methods.items() %}
<h2><code>{{ method | upper }} {{ path }}</code></h2>
<p>{{ call.description }}
{% if call.requestBody %}Takes a {{ body(call.requestBody) | trim }}.{% endif %}
{% if call.security %}Needs <code>Authorization: Bearer TOKEN</code>.{% endif %}</p>
<table><tr><th>status<th>body<th>meaning
{% for status, response in call.responses | dictsort %}
<tr><td>{{ status }}<td>{{ body(response) }}<td>{{ response.description }}
{% endfor %}</table>
{% endfor %}{% endfor %}
{% for name, model in components.schemas.items() %}
<h2 id="{{ name }}">{{ name }}</h2>
<p>{{ model.description }}</p>
<table><tr><th>field<th>type<th>meaning
{% for field, schema in model.properties.items() %}
<tr><td><code>{{ field }}</code>{% if field not in model.required %} (optional){% endif %}
<td>{{ type_of(schema) }}<td>{{ schema.description }}
{% endfor %}</table>
{% endfor %}
</html>
"""


def reference_page(document: Mapping[str, Any]) -> str:
    """The page for an OpenAPI document."""
    environment = Environment(autoescape=True, trim_blocks=True)
    return environment.from_string(_PAGE).render(document, type_of=_type_of)


def _type_of(schema: Mapping[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(_type_of(each) for each in schema["anyOf"] if each["type"] != "null")
    return f"[{_type_of(schema['items'])}]" if "items" in schema else str(schema["type"])
