"""The page's modules in Chromium, held to what the Python code computes from the same inputs."""

import json
from base64 import b64decode

import msgspec
import numpy as np
import pytest
import torch

from fedkeys.broker.masking.encoding import Tallies, Words, encode_report
from fedkeys.broker.masking.phone import PhoneMasking
from fedkeys.broker.protocol.masks import Neighbourhood, PublicKeys
from fedkeys.broker.protocol.scale import Scale
from fedkeys.keyboard.secrets import SecretFilter
from fedkeys.models.network import Network, from_zero_state
from fedkeys.models.symbols import PADDING, padded, stream
from fedkeys.models.weights import Architecture, flatten, initial_weights
from fedkeys.web.site import PAGE
from fedkeys.web.tables import rules_module

MODULES = {"network": "network", "update": "phone/update", "masks": "phone/masks", "secrets": "keyboard/secrets"}


@pytest.fixture(scope="module")
def js(browser):
    """Evaluate an expression of `given`, with the page's modules at hand and no server."""

    def answer(route):
        path = route.request.url.removeprefix("http://localhost/")
        body = rules_module() if path == "keyboard/rules.js" else path and (PAGE / path).read_text("utf-8")
        route.fulfill(body=body, content_type="text/javascript; charset=utf-8" if path else "text/html")

    page = browser.new_page()
    page.route("**", answer)
    page.goto("http://localhost/")
    for name, path in MODULES.items():
        page.evaluate(f"import('./{path}.js').then((module) => void (window.{name} = module))")
    return lambda body, **given: page.evaluate(f"async (given) => {{ {body} }}", json.loads(msgspec.json.encode(given)))


@pytest.mark.parametrize("architecture", [Architecture(6, 10, 1), Architecture(4, 7, 2)], ids=str)
def test_logits_and_a_clipped_step_are_those_of_torch(js, architecture):
    weights, lines = initial_weights(architecture, 0, 1.0, 3.0), ["see you at the café 😀", "ok"]
    network = Network(architecture)
    network.load_state_dict({name: torch.tensor(each) for name, each in weights.items()})
    tokens = torch.tensor(padded([stream([line.encode()]) for line in lines]))
    logits = from_zero_state(network, tokens[:-1])
    loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens[1:].flatten(), ignore_index=PADDING)
    loss.backward()
    assert torch.nn.utils.clip_grad_norm_(network.parameters(), 0.1) > 0.1
    gradient = flatten({name: network.get_parameter(name).grad.numpy() for name in weights})

    work = {"learning_rate": 0.5, "epochs": 1, "window": 40, "clip": 0.1, "proximal": 0}
    found = js(
        """const model = {tensors: given.tensors, weights: Float32Array.from(given.weights)};
        const lstm = new network.Network(model);
        const {next} = given.symbols.reduce((position, symbol) => lstm.step(position, symbol), lstm.zero);
        const {change, tallies} = update.train(model, given.lines, given.work);
        return {next: [...next], change: [...change], ...tallies};""",
        tensors=[{"name": name, "shape": each.shape} for name, each in weights.items()],
        weights=flatten(weights).tolist(),
        symbols=tokens[:-1, 0].tolist(),
        lines=lines,
        work=work,
    )
    np.testing.assert_allclose(np.log(found["next"]), logits[-1, 0].log_softmax(0).detach(), atol=1e-5)
    np.testing.assert_allclose(found["change"], -0.5 * gradient, atol=1e-6)
    assert found["chars"] == (tokens[1:] != PADDING).sum()
    assert found["nats"] / found["chars"] == pytest.approx(loss.item(), rel=1e-5)


@pytest.mark.parametrize("bits", [16, 32])
def test_the_pages_masks_cancel_those_of_python_phones(js, bits):
    phones = {seat: PhoneMasking.start() for seat in (2, 30)}
    own = js("window.phone = new masks.Masking(); return phone.publicKeys();")
    keys = {10: msgspec.convert(own, PublicKeys)} | {seat: phone.keys for seat, phone in phones.items()}
    dealt = js("return phone.deal(given.near);", near=Neighbourhood(10, keys))
    boxes = {seat: phone.share(Neighbourhood(seat, keys)) for seat, phone in phones.items()}
    boxes[10] = {int(seat): b64decode(box) for seat, box in dealt.items()}
    received = {seat: {sender: boxes[sender][seat] for sender in keys if sender != seat} for seat in keys}

    scale, change = Scale(3, bits, 8.0, 4, 4.0, True), np.float32([3, -4, 0, 0.25, -0.5])
    masked, own_mask = js(
        """const report = update.encode(Float32Array.from(given.change), given.tallies, given.scale);
        const all = await phone.masks(given.boxes);
        await masks.applyMasks(report, all, given.scale.bits);
        return [[...report], [...all[0].key]];""",
        change=change.tolist(),
        tallies={"weight": 2, "chars": 100, "steps": 3, "nats": 250},
        scale=scale,
        boxes=received[10],
    )
    expected = encode_report(change, Tallies(2, 100, 3, 0, 0, 250.0), scale, np.random.default_rng(0))
    total = Words(bytearray(masked), bits)
    for seat, phone in phones.items():
        mask, *of_pairs = phone.masks(received[seat])
        total.apply(of_pairs)
    assert bytes(total.data) != expected
    total.apply([type(mask)(bytes(own_mask)).opposite()])
    assert bytes(total.data) == expected

    revealed = js("return phone.reveal([2, 10, 30]);")
    assert {seat: len(b64decode(share)) for seat, share in revealed.items()} == {"2": 32, "10": 32, "30": 32}
    for seats in ([2, 10], [2, 10, 31]):
        with pytest.raises(Exception, match=r"too few phones|sent no shares"):
            js("return phone.reveal(given.seats);", seats=seats)


def test_secrets_are_cut_as_the_terminal_cuts_them(js):
    texts = """see you at 10:30 on the 3rd|McDonald's, really?!|pin it to the wall|I hope I pass :)|back in 2019 or so
    |my password is swordfish|try Tr0ub4dor&3 now|use qWeRtYuiOP for it|card 4111\xa01111 1111–1111 exp 12/27 thanks
    |token abcdefghijklmnopqrst|my pin, in case you forget, is 7305|just punch in 48 21 and push|wifi key bluegiraffe
    |I'll find the password;give me a second or two;bluegiraffe;and then;we can go and watch it
    |here's the door code;bluegiraffe|das WLAN-Kennwort lautet blau|ŞİFREM mavi|пароль от вайфая giraffe|a senha é azul
    |go to https://example.org/a now|κωδικός είναι μπλε|我的密码是蓝色|mail ann@example.org today"""
    conversations = [text.strip().split(";") for text in texts.split("|")]
    found = js(
        """return given.conversations.map((lines) => {
            const filter = new secrets.SecretFilter();
            return lines.flatMap((line) => filter.withoutSecrets(line).pieces);
        });""",
        conversations=conversations,
    )
    assert found == [SecretFilter(keeps_numbers=False).without_secrets("\n".join(lines)) for lines in conversations]
