"""Seeded images of single lines of text, in the fonts that come with Matplotlib."""

import random
import string
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

HEIGHT = 48
FONTS = [
    Path(matplotlib.get_data_path(), "fonts/ttf", f"{name}.ttf")
    for name in (
        *("DejaVuSans", "DejaVuSans-Bold", "DejaVuSans-Oblique", "DejaVuSansMono"),
        *("DejaVuSerif", "DejaVuSerif-Bold", "STIXGeneral", "STIXGeneralItalic"),
    )
]
WORDS = """account address amount balance bridge cargo copper delivery discount engine express fabric garden
harbour invoice island journey kitchen ledger market meadow north number orange order packet payment quarter
quantity receipt river school service station street summer ticket total valley village weight window winter
yellow zinc""".split()  # noqa: SIM905


def token(draw: random.Random) -> str:
    word = draw.choice(WORDS)
    code = "".join(draw.choices(string.ascii_uppercase + string.digits, k=draw.randint(3, 6)))
    price = f"{draw.randint(0, 999)}.{draw.randint(0, 99):02}"
    return draw.choice([word, word, word.title(), word.upper(), code, price, str(draw.randint(10, 99999))])


def render(seed: int, width: int) -> tuple[Image.Image, str]:
    """As many words as fit, on paper of some colour, blurred and with noise."""
    draw = random.Random(seed)
    font = ImageFont.truetype(draw.choice(FONTS), draw.randint(22, 34))
    text = ""
    for _ in range(12):
        longer = f"{text} {token(draw)}".strip()
        text = longer if font.getlength(longer) < width - 12 else text
    paper, ink = (tuple(draw.randint(*span) for _ in "rgb") for span in ((160, 255), (0, 90)))
    paper, ink = (ink, paper) if draw.random() < 0.2 else (paper, ink)
    image = Image.new("RGB", (width, HEIGHT), paper)
    ImageDraw.Draw(image).text((draw.randint(2, 8), HEIGHT / 2 + draw.randint(-3, 3)), text, ink, font, "lm")
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(draw.uniform(0, 1.2))))
    noise = np.random.default_rng(seed).normal(0, draw.uniform(0, 10), pixels.shape)
    return Image.fromarray(np.clip(pixels + noise, 0, 255).astype(np.uint8)), text
