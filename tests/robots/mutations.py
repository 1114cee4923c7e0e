"""Seeded damage to XML and YAML files, of the kinds that hands, editors and scripts do."""

import copy
import re
from xml.etree import ElementTree

import yaml

_NUMBERS = ("0", "-1", "1e-30", "1e9", "1e30", "1e308", "-1e308", "nan", "inf", "-inf", "99999999999999999999", "0,5")
_WORDS = (
    "",
    " ",
    "world",
    "base",
    "FR_hip",
    "FR_hip_joint",
    "fixed",
    "free",
    "ball",
    "mesh",
    "plane",
    "${x}",
    "é",
    "..",
)
_ELEMENTS = (
    '<mimic joint="FR_hip_joint"/>',
    '<link name="world"/>',
    '<collision><geometry><mesh filename="." scale="1 1 1"/></geometry></collision>',
    '<joint type="ball"/>',
    '<joint type="slide" name="rail"/>',
    "<freejoint/>",
    '<body name="more"><geom size="0.01"/></body>',
    '<body mocap="true"/>',
    '<frame pos="0 0 1"><geom size="0.01"/></frame>',
    '<replicate count="3"><site/></replicate>',
    '<composite type="cable" curve="s" count="4 1 1" size="1"><geom type="capsule" size="0.01"/></composite>',
    '<flexcomp name="f" type="grid" count="2 2 1" dim="2" spacing="0.1 0.1 0.1"/>',
    '<attach body="FR_hip" prefix="copy"/>',
    '<asset><mesh name="m" vertex="0 0 0 1 0 0 0 1 0 0 0 1"/></asset>',
    '<asset><hfield name="h" nrow="2" ncol="2" size="1 1 1 1"/></asset>',
    '<size memory="1M" nkey="2" njmax="10" nconmax="10" nuser_geom="1"/>',
    '<keyframe><key name="home"/></keyframe>',
    '<equality><weld body1="trunk"/><joint joint1="FR_hip_joint"/><connect body1="FR_calf" anchor="0 0 0"/></equality>',
    '<tendon><fixed name="t"><joint joint="FR_hip_joint" coef="1"/></fixed></tendon>',
    '<contact><pair geom1="floor" geom2="FR_thigh_collision"/><exclude body1="trunk" body2="FR_calf"/></contact>',
    '<compiler settotalmass="1" boundmass="1" inertiafromgeom="true"/>',
    '<option solver="PGS" integrator="RK4" iterations="5" ls_iterations="5"><flag sleep="enable"/></option>',
)
_FLOATS = (0.0, -1.0, 1e-30, 1e-4, 1e4, 1e9, 1e308, -1e308, float("nan"), float("inf"))
_VALUES = (
    *(None, True, 0, -1, 1e-30, 1e9, 1e308, 10**30, float("nan"), float("inf")),
    *("", "0.5", "text", "(", ".*", "((.*)*)*!", "${x}"),
    *([], [0], [1, -1], [[1, 2]], [None], ["text"], [0, 0, 0, 0], {}, {"x": 1}, {1: 2}, {".*": None}),
)


def damaged_bytes(content, random):
    start = random.randrange(len(content))
    end = start + random.choice((0, 1, 1, 20, len(content)))
    put = random.choice((b"", b"\0", b"\xff", b"\t", b"\r", b"<", b"&", b'"', b"<!--", b": ", b"- ", b"*a", b"\n"))
    return content[:start] + put + content[end:]


def damaged_xml(text, random):
    if random.random() < 0.15:
        return damaged_bytes(text.encode(), random)
    root = ElementTree.fromstring(text)
    for _ in range(random.randint(1, 2)):
        parents = {child: parent for parent in root.iter() for child in parent}
        tag = random.choice(sorted({element.tag for element in parents}))  # so that rare tags get their turn
        element = random.choice([each for each in parents if each.tag == tag])
        way = random.choice(("value", "value", "value", "unset", "remove", "copy", "move", "add", "add"))
        if way == "add":
            added = ElementTree.fromstring(random.choice(_ELEMENTS))
            random.choice([root, root, *root.iter("body"), *root.findall("joint")][:4]).append(added)
            element, way = random.choice(list(added.iter())), random.choice(("value", "none"))
        if way == "value" and element.attrib:
            key = random.choice(sorted(element.attrib))
            element.set(key, _other_value(element.get(key), random))
        elif way == "unset" and element.attrib:
            del element.attrib[random.choice(sorted(element.attrib))]
        elif way == "copy":
            parents[element].append(copy.deepcopy(element))
        elif way in ("remove", "move"):
            parents[element].remove(element)
            if way == "move":
                random.choice(list(root.iter())).append(element)
    return ElementTree.tostring(root)


def _other_value(value, random):
    words = value.split()
    if not re.match(r"[-\d]", value) or random.random() < 0.1:
        return random.choice(_WORDS)
    if random.random() < 0.3:
        return " ".join([random.choice(_NUMBERS)] * random.choice((len(words), len(words), 1, 5)))
    words[random.randrange(len(words))] = random.choice(_NUMBERS)
    return " ".join(words)


def damaged_yaml(document, random):
    if random.random() < 0.15:
        return damaged_bytes(_dumped(document), random)
    document = copy.deepcopy(document)
    holder, key = random.choice(list(_places(document)))
    if random.random() < 0.2:
        del holder[key]
    elif isinstance(holder[key], (int, float)) and random.random() < 0.7:  # of the right type, so it gets further
        holder[key] = random.choice((0, -1, 10**9, 10**30) if isinstance(holder[key], int) else _FLOATS)
    else:
        holder[key] = random.choice(_VALUES)
    return _dumped(document)


def _places(holder):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(value, (dict, list)):
            yield from _places(value)


def _dumped(document):
    return yaml.dump(document, sort_keys=False).encode()
