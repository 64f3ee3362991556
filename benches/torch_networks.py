"""PyTorch's side of `workloads/images.rs` and `workloads/sequences.rs`. `torch_workloads.py` times them."""

# PyTorch has no types for `backward`, or for what a module returns, and torchvision has none at all.
# mypy: allow-untyped-calls, no-warn-return-any, disable-error-code="import-untyped"

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

Step = Callable[[], object]
# Prepares a model, such as by compiling it.
Wrap = Callable[[nn.Module], nn.Module]


def descend(optimizer: torch.optim.Optimizer, loss: Callable[[], torch.Tensor]) -> Step:
    def step() -> None:
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return step


def differentiate(leaves: list[torch.Tensor], output: Callable[[], torch.Tensor]) -> Step:
    seed = torch.randn_like(output())
    return lambda: torch.autograd.grad(output(), leaves, seed)


def resnet18(classes: int) -> nn.Module:
    import torchvision  # slow to import, and most workloads do without it

    return torchvision.models.resnet18(num_classes=classes)


def laid_out(x: Any, layout: torch.memory_format) -> Any:
    """A model or a batch of images, in this layout."""
    return x.to(memory_format=layout)


def resnet(wrap: Wrap, layout: torch.memory_format = torch.contiguous_format) -> Step:
    model, images = wrap(laid_out(resnet18(10), layout)), laid_out(torch.randn(32, 3, 64, 64), layout)
    labels = torch.randint(10, (32,))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9, fused=True)
    return descend(optimizer, lambda: F.cross_entropy(model(images), labels))


def resnet_eval(wrap: Wrap, layout: torch.memory_format = torch.contiguous_format) -> Step:
    model, image = wrap(laid_out(resnet18(1000).eval(), layout)), laid_out(torch.randn(1, 3, 224, 224), layout)
    return torch.inference_mode()(lambda: model(image))


def mobile(wrap: Wrap, layout: torch.memory_format = torch.contiguous_format) -> Step:
    def block() -> nn.Module:
        expand = [nn.Conv2d(32, 192, 1, bias=False), nn.BatchNorm2d(192), nn.ReLU(inplace=True)]
        filters = [nn.Conv2d(192, 192, 3, 1, 1, groups=192, bias=False), nn.BatchNorm2d(192), nn.ReLU(inplace=True)]
        project = [nn.Conv2d(192, 32, 1, bias=False), nn.BatchNorm2d(32)]
        return wrap(laid_out(nn.Sequential(*expand, *filters, *project), layout))

    blocks, images = nn.ModuleList(block() for _ in range(4)), laid_out(torch.randn(32, 32, 32, 32), layout)

    def loss() -> torch.Tensor:
        x = images
        for block in blocks:
            x = block(x) + x
        return x.square().mean()

    return descend(torch.optim.SGD(blocks.parameters(), lr=1e-3, momentum=0.9, fused=True), loss)


def dcgan(wrap: Wrap, layout: torch.memory_format = torch.contiguous_format) -> Step:
    up: list[nn.Module] = [nn.ConvTranspose2d(100, 512, 4, bias=False)]
    for a, b in [(512, 256), (256, 128), (128, 64), (64, 3)]:
        up += [nn.BatchNorm2d(a), nn.ReLU(inplace=True), nn.ConvTranspose2d(a, b, 4, 2, 1, bias=False)]
    down: list[nn.Module] = [nn.Conv2d(3, 64, 4, 2, 1, bias=False), nn.LeakyReLU(0.2, inplace=True)]
    for a, b in [(64, 128), (128, 256), (256, 512)]:
        down += [nn.Conv2d(a, b, 4, 2, 1, bias=False), nn.BatchNorm2d(b), nn.LeakyReLU(0.2, inplace=True)]
    generator = wrap(laid_out(nn.Sequential(*up, nn.Tanh()), layout))
    critic = wrap(laid_out(nn.Sequential(*down, nn.Conv2d(512, 1, 4, bias=False)), layout))
    for_generator, for_critic = (
        torch.optim.Adam(model.parameters(), lr=2e-4, betas=(0.5, 0.999), fused=True) for model in (generator, critic)
    )
    real = laid_out(torch.randn(64, 3, 64, 64), layout)

    def loss(images: torch.Tensor, label: float) -> torch.Tensor:
        logits = critic(images)
        return F.binary_cross_entropy_with_logits(logits, torch.full_like(logits, label))

    def step() -> None:
        fake = generator(torch.randn(64, 100, 1, 1))
        descend(for_critic, lambda: loss(real, 1.0) + loss(fake.detach(), 0.0))()
        descend(for_generator, lambda: loss(fake, 1.0))()

    return step


class Block(nn.Module):
    """GPT-2's block, with fused attention."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm1, self.qkv, self.out = nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = (t.unflatten(2, (self.heads, -1)).transpose(1, 2) for t in self.qkv(self.norm1(x)).chunk(3, 2))
        x = x + self.out(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


def gpt_large(wrap: Wrap) -> Step:
    tokens, positions = nn.Embedding(8192, 384), nn.Embedding(256, 384)
    for table in (tokens, positions):
        nn.init.normal_(table.weight, std=0.02)
    blocks = wrap(nn.Sequential(*(Block(384, 6) for _ in range(6)), nn.LayerNorm(384)))

    def loss() -> torch.Tensor:
        ids = torch.randint(8192, (8, 257))
        logits = F.linear(blocks(tokens(ids[:, :-1]) + positions.weight), tokens.weight)
        return F.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten())

    return descend(torch.optim.AdamW([tokens.weight, positions.weight, *blocks.parameters()], fused=True), loss)


def attention(_: Wrap) -> Step:
    return attention_layer([1, 8, 2048, 64])


def lstm(wrap: Wrap) -> Step:
    tokens, layers, head = nn.Embedding(65, 256), wrap(nn.LSTM(256, 256, 2)), nn.Linear(256, 65)

    def loss() -> torch.Tensor:
        ids = torch.randint(65, (36, 20))
        return F.cross_entropy(head(layers(tokens(ids[:-1]))[0]).flatten(0, 1), ids[1:].flatten())

    return descend(torch.optim.SGD(nn.ModuleList([tokens, layers, head]).parameters(), lr=0.1, fused=True), loss)


def conv_layer(sizes: list[int], layout: torch.memory_format = torch.contiguous_format) -> Step:
    batch, inputs, outputs, size, kernel, stride, groups = sizes
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    layer = laid_out(nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)), layout)
    images = laid_out(torch.randn(batch, inputs, size, size), layout).requires_grad_()
    return differentiate([images, *layer.parameters()], lambda: layer(images))


def linear_layer(sizes: list[int]) -> Step:
    rows, inputs, outputs = sizes
    layer, x = nn.Linear(inputs, outputs), torch.randn(rows, inputs, requires_grad=True)
    return differentiate([x, *layer.parameters()], lambda: layer(x))


def attention_layer(sizes: list[int]) -> Step:
    q, k, v = (torch.randn(sizes, requires_grad=True) for _ in range(3))
    return differentiate([q, k, v], lambda: F.scaled_dot_product_attention(q, k, v, is_causal=True))
