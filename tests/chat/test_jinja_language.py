"""Each feature of the template language gives what Jinja2 gives, and faults name their line."""

import random

import pytest
from template_renderer import render_fixture, render_in_python  # noqa: F401

VARIABLES = {
    "s": " \u2003Héllo, wörld-wide 😀\n",
    "odd": 'it\'s "q" \\ \t\b\x7f\x85\u200b\U000e0001 <&>',
    "xs": [3, 1, 2, 1],
    "d": {"b": 1, "A": [None, True, 2.5], "items": {}, "c": []},
    "big": {f"k{n}": n for n in range(40)},
    "rows": [{"n": "b", "v": {"w": 2}}, {"n": "C", "v": {"w": 1}}, {"n": "a", "v": {}}],
    "huge": [2**64 - 1, -(2**63), 1e16, 1e15, 1e-5, 1e-4, -0.0, 0.1 + 0.2],
}

# Each line is a list of expressions.
EXPRESSIONS = r"""
1 + 2 * 3 - 4 / 8, 7 // 2, -7 // 2, -7 % 3, 7 % -3
7.5 // 2, -7.5 % 2, 2 ** 3 ** 2, 2 ** -1, -2 ** 2
1_000, 1.5e3, 1E-2, +3, true + true, 1 == 1.0, 1 < 2 < 3, 3 > 2 > 2, 'a' < 'b', [1, 2] < [1, 3]
huge, huge | tojson, huge[0] - 1
'a' 'b' ~ 1 ~ none ~ nothing, 'ab' * 2, 2 * [1], [1] + [2], (1,) + (2,), (), (1,), 'a' * -1
'\x41\u00e9\U0001F600\101\n\\', "}}", {'a': {'b': 1}}, {1: 'x', none: 2}[1]
0 or '', 1 and 'x', not [], not 1 == 2, 'a' if false else 'b' if true else 'c', ('a' if 0) ~ ''
1 in xs, 5 not in xs, 'b' in d, 'llo' in s, '' in s, 1 in nothing, [] == (), d == d.copy()
s[2], s[-2], s[99], s[2:5], s[::-1], s[-3:], s[5:2], s[1::3], xs[1:], xs[::-2], xs[-9:9], xs[3:0:-1]
d.b, d['items'], d.items() | list, d.A.2, d.missing, none.x, xs.0, big.k0, big.k12, big.k39, big.k40
d.get('x'), d.get('x', 1), d.keys() | list, d.values() | list, xs.count(1), xs.index(2), d.pop
odd, [odd], ["it's"], odd | tojson, (odd ~ s) | tojson(ensure_ascii=true), odd | e
d | tojson, d | tojson(indent=2), d | tojson(indent='\t', sort_keys=true), d | tojson(indent=0)
d | tojson(separators=(',', ':')), {1: (2,), none: 3} | tojson, d | string
s.strip(), s.lstrip(), s.rstrip(), s.strip(' \n😀')
s.lstrip(' \u2003H'), s | trim, 'xax' | trim('x')
s.split(), s.split(none, 1), s.split('l'), s.split('l', 1)
''.split(','), ''.split(), s.rsplit('l', 1)
s.rsplit(none, 1), 'aaa'.rsplit('aa'), 'a\r\nb\n\nc\n'.splitlines(), 'a\nb'.splitlines(true)
s.upper(), s.lower(), s.title(), s | title, "it's ß" | upper, 'aB c' | capitalize, "it's".title()
s.startswith(' '), s.endswith(('x', '\n'))
s.startswith('H', 2), s.find('w'), s.rfind('w'), s.find('?')
s.find('l', 5), s.index('é'), s.count('l'), s.count('')
'ab'.removeprefix('a'), 'ab'.removesuffix('b')
s.replace('l', 'LL'), s.replace('l', '', 2)
'aé'.replace('', '-'), 121 | replace(1, 3), '-'.join('abc')
'12'.isdigit(), ''.isdigit(), ' \n'.isspace()
'{} {{{}}} {x}'.format(1, 'a', x=[2]), '{1}{0}'.format(1, 2)
'%s=%r %03d %.2f %%' % ('a', 'b', 7, 1.005), '%s' % xs, '%s-%s' | format(1, 2)
s | length, d | count, nothing | length, xs | first, xs | last, s | last, [] | first, 'ab' | list
xs | sort, xs | sort(reverse=true), rows | sort(attribute='n') | join(',', 'n'), xs | unique | list
d | dictsort, d | dictsort(true, reverse=true)
{'a': 2, 'b': 1} | dictsort(by='value'), d | items | list
xs | min, xs | max, rows | max(attribute='n'), xs | sum
rows[:2] | sum('v.w', 1), xs | reverse | list
xs | select('odd') | list, xs | reject('>', 1) | list, [0, 1] | select | list, none | select | list
rows | selectattr('v.w') | map(attribute='n') | map('upper') | join, 1 if [] | select else 2
rows | rejectattr('n', 'in', 'ab') | list, rows | map(attribute='v.w', default=0) | list
nothing | default(1), none | default(1), '' | d(1, true), nothing | default, nothing | items | list
' 42 ' | int, '4.7' | int, 'x' | int(5), -3.9 | int
'ff' | int(base=16), '1.5' | float, none | float
-3 | abs, 2.5 | round, 2.675 | round(2), 25 | round(-1), 2.11 | round(1, 'ceil'), 3 | round
'a\n\nb\n' | indent, 'a\n\nb' | indent('> ', true, true), '' | indent(first=true)
('<' | safe + '<') ~ '<', ('<' + '&' | safe | trim) ~ '', '<' | e | e ~ ''
4 is even, 9 is divisibleby 3, 1 is not odd, 1 is in xs
1 is eq(1), none is sameas none, 'a' is lower
range(3) | list, range(5, 0, -2) | list, dict(d, z=1)
range(0) | list, range(5, 1) | list, range(1, 5, -1) | list, range(3, 3, 2) | list
range(0, 6, 3) | list, range(0, 7, 3) | list, range(-1, -7, -3) | list, range(1, 2, 9) | list
dict([('a', 1)]), namespace(a=1).a, strftime_now('%Y')
""".strip().splitlines()

TYPE_TESTS = (
    "defined undefined none string mapping iterable sequence callable boolean integer float"
)

TEMPLATES = [
    *(f"{{% for x in [{line}] %}}{{{{ x }}}}|{{% endfor %}}" for line in EXPRESSIONS),
    *(
        "{% for x in [u, none, true, 0, 0.5, '', [], (), {}, d.keys(), xs | select, range] %}"
        f"{{{{ x is {test} }}}}{{% endfor %}}"
        for test in [*TYPE_TESTS.split(), "number", "true", "false"]
    ),
    "{% for x in xs %}{{ loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first,"
    " loop.last, loop.length, loop.previtem, loop.nextitem, loop.cycle('a', 'b') }}{% endfor %}",
    "{% for x in xs if x > 1 %}{{ x, loop.last, loop.length }}{% endfor %}",
    "{% for x in [] %}a{% else %}b{% endfor %}",
    "{% for a, (b, c) in [(1, 'xy')] %}{{ c }}{% endfor %}",
    "{% set n = namespace(done=0) %}"
    "{% for x in xs if not n.done %}{{ x }}{% set n.done = x == 1 %}{% endfor %}",
    "{% for x in xs %}{% if x == 1 %}{% continue %}{% elif x == 2 %}{% break %}{% endif %}"
    "{{ x }}{% endfor %}",
    "{% set a = 1 %}{% for x in xs %}{% set a = a + x %}{{ a }}{% endfor %}{{ a }}"
    "{% if a %}{% set a, b = 5, 6 %}{% endif %}{{ a, b }}",
    "{% macro m(a, b=a ~ '!', c=none) %}{{ a, b, c, late }}{% set own = 0 %}{% endmacro %}"
    "{% set late = 1 %}{{ m(1) }}{{ m(1, c=2) }}{{ m() | length }}{{ own }}",
    "{% macro f(n) %}{{ n }}{{ f(n - 1) if n }}{% endmacro %}{{ f(30) }}",
    "{% macro m(a) %}{{ varargs, kwargs }}{% endmacro %}{{ m(1, 2, z=3) }}",
    "{% macro m() %}[{{ caller(1) }}]{% endmacro %}{% call(x) m() %}{{ x }}{% endcall %}",
    "{% set a | upper %}x{{ 1 }}{% endset %}{{ a }}{% filter trim | title %} b {% endfilter %}",
    "{% with a = 1, b = 2 %}{{ a + b }}{% endwith %}{{ a }}"
    "{% generation %}{% set g = 1 %}{{ g }}{% endgeneration %}{{ g }}",
    "a\r\n  {% raw %}\n{{ x }}{% if %}\n  {% endraw %}\nb\rc {#- x -#} d {\n\n",
]

FAULTS = {
    "{{ nothing.x }}": '"nothing" is undefined',
    "{{ 'a' + none }}": "expected a string, got none",
    "{{ 1 / 0 }}": "division by zero",
    "{{ 1 | nonsense }}": "no filter",
    "{{ 1 is nonsense }}": "no test",
    "{{ xs.append(1) }}": '"append" is undefined',
    "{{ nothing | tojson }}": "JSON",
    "{{ xs[::0] }}": "zero",
    "{{ range(100001) }}": "more than 100000",
    "{{ raise_exception('No, thanks') }}": "No, thanks",
    "{% set d.b = 2 %}": "expected a namespace",
    "{% set a, b = xs %}": "unpack",
    "{% macro m() %}{% endmacro %}{{ m(1) }}": "argument",
    "{% for x in none %}{% endfor %}": "loop over",
    "{% if true %}\n\n": "no 'endif'",
    "{% endif %}": "out of place",
    "{% break %}": "outside a loop",
    "{% include 'x' %}": "unknown",
    "{{ 1 + }}": "expected an expression",
    "{{ (1 }}": "expected ')'",
    "{{ 'a }}": "never closed",
    "{{ '\\x4' }}": "escape",
    "{{ 1\n\n": "missing",
    "{# a": "never closed",
    "{{ 1 ? 2 }}": "unexpected character",
}

REPEAT = (
    "{% set n = namespace(x=START) %}{% for i in range(9999) %}{% set n.x = NEXT %}{% endfor %}"
)
RUNAWAYS = {
    "recursion": ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "levels deep"),
    "brackets": ("{{ " + "(" * 9999 + " }}", "levels deep"),
    "signs": ("{{ " + "-" * 9999 + "1 }}", "levels deep"),
    "negations": ("{{ " + "not " * 9999 + "1 }}", "levels deep"),
    "sum": ("{{ 1" + " + 1" * 9999 + " }}", "levels deep"),
    "tags": ("{% if 1 %}" * 9999, "levels deep"),
    "lists": (REPEAT.replace("START", "1").replace("NEXT", "[n.x]"), "levels deep"),
    "methods": (REPEAT.replace("START", "1").replace("NEXT", "{1: n.x}.get"), "levels deep"),
    "text": (REPEAT.replace("START", "'a'").replace("NEXT", "n.x ~ n.x"), "64 MiB"),
    "integer": ("{{ 9 ** 9999 }}", "64 bits"),
    "memory": ("{{ [0] * 99999 * 99999 }}", "memory"),
    "steps": (
        "{% set a = 'a' * 99999 * 9 %}{% for i in range(99999) %}{{ a == a }}{% endfor %}",
        "steps",
    ),
    "unfinished lists": (
        "{% macro f() %}{{ [f()" + ",1" * 99999 + "] }}{% endmacro %}{{ f() }}",
        "memory",
    ),
    "copied arguments": (
        "{{ ([[]] * 999) | map('select', 'odd'" + ",a=1" * 49999 + ") }}",
        "steps",
    ),
    "filters in a loop's condition": (
        "{% set n = namespace(x=[]) %}"
        "{% for i in range(999) if n.x | map(" + "'map'," * 99 + "attribute='length') %}"
        "{% set n.x = " + "[" * 100 + "loop" + "]" * 100 + " %}{% endfor %}",
        "levels deep",
    ),
    "digits": ("{% for i in range(99999) %}{% set a = 0.5 | round(300) %}{% endfor %}", "steps"),
    "source": ("a" * (2**20 + 1), "1 MiB"),
}


@pytest.mark.parametrize("template", TEMPLATES, ids=range(len(TEMPLATES)))
def test_renders_as_jinja2(render, template):
    expected = render_in_python(template, kwargs=VARIABLES)
    assert expected is not None
    answer = render(template, kwargs=VARIABLES)
    assert answer.get("text", answer) == expected


def test_white_space_around_tags_is_trimmed_as_in_jinja2(render):
    chance = random.Random(1)

    def piece():
        left, right = chance.choices(["", "", "-", "+"], k=2)
        return chance.choice(
            [
                *("\n", "\r\n", "\n  ", " ", "\t\u00a0", "x"),
                f"{{%{left} set a = 1 {right}%}}",
                f"{{#{left} note {right}#}}",
                f"{{{{{left} 1 {right.strip('+')}}}}}",
                f"{{%{left} raw {right.strip('+')}%}}\n {{%{left} endraw {right}%}}",
            ]
        )

    for _ in range(300):
        template = "".join(piece() for _ in range(10))
        assert render(template)["text"] == render_in_python(template), repr(template)


def test_a_byte_order_mark_is_dropped(render):
    assert render("\ufeff  {% if true %}a{% endif %}")["text"] == "a"


@pytest.mark.parametrize("template", FAULTS)
def test_a_fault_names_its_line_and_cause(render, template):
    template, cause = "one\r\n{# two -#}\n" + template, FAULTS[template]
    assert render_in_python(template, kwargs=VARIABLES) is None
    error = render(template, kwargs=VARIABLES)["error"]
    assert error.startswith("chat template, line 3: ")
    assert cause in error


@pytest.mark.parametrize("name", RUNAWAYS)
def test_a_runaway_template_hits_a_limit(render, name):
    template, limit = RUNAWAYS[name]
    assert limit in render(template)["error"]
    assert render("{{ 1 }}")["text"] == "1"
