"""Seq2DRNN written from its equations, one node at a time, to check the fast paths against.

It shares the model's weights and none of its code.
"""

import itertools
import math
from collections import deque
from dataclasses import dataclass, field

import torch


@dataclass(eq=False)
class Node:
    label: int | None = None  # None for ROOT.
    tag: int | None = None  # None for a phrase.
    children: list = field(default_factory=list)

    def rows(self, depth=1):
        for child in self.children:
            yield depth, child.label, -1 if child.tag is None else child.tag
            yield from child.rows(depth + 1)

    def has_sibling(self, parents):
        return self in parents and self is not parents[self].children[-1]

    def shape(self):
        """What a score depends on: all but the tags."""
        return [(depth, label, tag >= 0) for depth, label, tag in self.rows()]


def lstm_step(lstm, x, state):
    after = []
    for layer, (h, c) in enumerate(state):
        w = {name: getattr(lstm, f"{name}_l{layer}") for name in ("weight_ih", "weight_hh")}
        bias = getattr(lstm, f"bias_ih_l{layer}") + getattr(lstm, f"bias_hh_l{layer}")
        i, f, g, o = (w["weight_ih"] @ x + w["weight_hh"] @ h + bias).chunk(4)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        x = o.sigmoid() * c.tanh()
        after.append((x, c))
    return after


class Reference:
    """The decoder for one source sentence."""

    def __init__(self, model, source, eos):
        self.d = d = model.decoder
        self.encoded = self.encode(model.encoder, model.encoder.embed_tokens(source))
        top_first = d.bridge(self.encoded.mean(dim=0)).tanh().view(-1, 2, d.ancestral.hidden_dim)
        self.root_state = [tuple(pair) for pair in reversed(top_first)]
        self.start = [(0 * h.detach(), 0 * c.detach()) for h, c in self.root_state]
        self.eos = eos

    def encode(self, encoder, embedded):
        return encoder.lstm(embedded.unsqueeze(1))[0][:, 0]

    def z(self, node):
        if node.label is None:
            return self.d.embed_root
        table = self.d.embed_phrases if node.tag is None else self.d.embed_words
        return table.weight[node.label] * math.sqrt(table.embedding_dim)

    def ancestral(self, v, parents):
        if v not in parents:
            return self.root_state
        parent = parents[v]
        z = self.z(parent) + self.d.promise if parent.has_sibling(parents) else self.z(parent)
        return lstm_step(self.d.ancestral.lstm, z, self.ancestral(parent, parents))

    def provider(self, v, parents):
        if v not in parents:
            return None
        siblings = parents[v].children
        if siblings.index(v) > 0:
            return siblings[siblings.index(v) - 1]
        return self.provider(parents[v], parents) if self.d.syntactic_connection else None

    def fraternal(self, v, parents):
        provider = self.provider(v, parents)
        if provider is None:
            return self.start
        return lstm_step(self.d.fraternal.lstm, self.z(provider), self.fraternal(provider, parents))

    def features(self, v, parents, words_before):
        d = self.d
        total = d.from_ancestral(self.ancestral(v, parents)[-1][0])
        total = total + d.from_fraternal(self.fraternal(v, parents)[-1][0])
        if d.words:
            state = self.start
            for word in [Node(self.eos, 0), *words_before]:
                state = lstm_step(d.words.lstm, self.z(word), state)
            total = total + d.from_words(state[-1][0])
        h = total.tanh()
        a = d.attention
        energies = torch.cat([a.energy((a.query(h) + a.key(e)).tanh()) for e in self.encoded])
        energies = self.with_prior(energies, d.position_prior, len(words_before))
        context = sum(w * e for w, e in zip(energies.softmax(dim=0), self.encoded))
        return d.join(torch.cat([h, context])).tanh()

    def with_prior(self, energies, prior, place):
        if not prior:
            return energies
        distances = [abs(i - prior.log_pace.exp() * place) for i in range(len(energies))]
        return energies - prior.log_slope.exp() * torch.cat(distances)

    def bits(self, features):
        return self.d.head.topology(features).sigmoid()

    def sibling_bit(self, features, v, parents, words_after):
        return self.bits(features)[1]

    def labels(self, features, is_leaf, has_sibling, words_before=()):
        layer = self.d.head.words if is_leaf else self.d.head.phrases
        logits = layer.weight @ features + layer.bias + has_sibling * layer.sibling_bias
        return logits.log_softmax(dim=0)

    def losses(self, root, smoothing=0.0):
        """The summed label, topology and tag losses of a tree."""
        label = topology = tag = 0
        parents, words = {}, []

        def visit(parent):
            nonlocal label, topology, tag
            for v in parent.children:
                parents[v] = parent
                is_leaf, has_sibling = v.tag is not None, v is not parent.children[-1]
                features = self.features(v, parents, words)
                log_probs = self.labels(features, is_leaf, has_sibling, words)
                label = label - (1 - smoothing) * log_probs[v.label] - smoothing * log_probs.mean()
                if is_leaf:
                    logits = self.d.head.tags(torch.cat([features, self.z(v)]))
                    tag = tag - logits.log_softmax(dim=0)[v.tag]
                    words.append(v)
                visit(v)
                bits = self.bits(features)[0], self.sibling_bit(features, v, parents, words)
                for p, bit in zip(bits, (is_leaf, has_sibling)):
                    topology = topology - (p if bit else 1 - p).log()

        visit(root)
        return label, topology, tag

    def log_prob(self, root):
        label, topology, _ = self.losses(root)
        return -float(label + topology)

    def breadth_first_greedy(self, first_word, max_nodes):
        """The paper's order: one queue for this depth and one for the next. None past the limit."""
        root, parents = Node(), {}
        this_depth, next_depth = deque([root]), deque()
        while this_depth:
            parent, has_sibling = this_depth.popleft(), True
            while has_sibling:
                v = Node()
                parents[v] = parent
                parent.children.append(v)
                if len(parents) > max_nodes:
                    return None
                features = self.features(v, parents, [])
                is_leaf, has_sibling = (self.bits(features) > 0.5).tolist()
                skip = first_word if is_leaf else 0
                v.label = skip + int(self.labels(features, is_leaf, has_sibling)[skip:].argmax())
                if is_leaf:
                    v.tag = 1
                else:
                    next_depth.append(v)
            if not this_depth:
                this_depth, next_depth = next_depth, deque()
        return root


class AttentiveReference(Reference):
    """seq2drnn_attn."""

    def encode(self, encoder, embedded):
        return torch.cat([super().encode(encoder, embedded), embedded], dim=1)

    def context(self, words_before):
        context, words = self.d.words, [Node(self.eos, 0), *words_before]
        stages = [min(12 * place // len(self.encoded), 23) for place in range(len(words))]
        xs = [self.z(w) + context.embed_progress(torch.tensor(s)) for w, s in zip(words, stages)]
        sums = [0] * len(xs)
        for block in context.blocks:
            state = [(torch.zeros(block.lstm.hidden_dim),) * 2]
            for place, x in enumerate(xs):
                state = lstm_step(block.lstm.lstm, x + sums[place], state)
                h, query = state[0][0], block.query(state[0][0])
                cosines = torch.cosine_similarity(query, block.keys(self.encoded))
                energies = block.log_sharpness.exp() * cosines
                weights = self.with_prior(energies, block.position_prior, place).softmax(dim=0)
                sums[place] = sums[place] + block.project(h) + weights @ block.values(self.encoded)
        return context.norm(sums[-1] + context.feed_forward(xs[-1] + sums[-1]))

    def total(self, v, parents, words):
        above, beside = self.ancestral(v, parents)[-1][0], self.fraternal(v, parents)[-1][0]
        left = self.d.from_words(self.context(words))
        return self.d.from_ancestral(above) + self.d.from_fraternal(beside) + left

    def features(self, v, parents, words_before):
        return self.total(v, parents, words_before).relu()

    def sibling_bit(self, features, v, parents, words_after):
        total = self.total(v, parents, words_after) + self.d.late_sibling.from_label(self.z(v))
        return self.bits(total.relu())[1]

    def labels(self, features, is_leaf, has_sibling, words_before=()):
        if not is_leaf:
            return super().labels(features, is_leaf, True)
        head = self.d.head
        logits = head.words(self.context(words_before) + head.up(head.down(features)))
        return (logits + head.words.sibling_bias).log_softmax(dim=0)

    def next_word_loss(self, words, smoothing=0.0):
        """That of the word context alone, for these word ids and the end."""
        loss, words = 0, [Node(word, 1) for word in [*words, self.eos]]
        for place, word in enumerate(words):
            log_probs = (self.d.embed_words.weight @ self.context(words[:place])).log_softmax(dim=0)
            loss = loss - (1 - smoothing) * log_probs[word.label] - smoothing * log_probs.mean()
        return loss


def reference_for(model, source, eos):
    kind = Reference if hasattr(model.decoder, "attention") else AttentiveReference
    return kind(model, source, eos)


def all_forests(leaves, depth, words, phrases):
    """Every list of sibling nodes with exactly this many leaves, none deeper than `depth`."""
    if leaves == 0:
        yield []
        return
    for size in range(1, leaves + 1):
        firsts = [Node(word, 1) for word in words] if size == 1 else []
        if depth > 1:
            below = all_forests(size, depth - 1, words, phrases)
            firsts += [Node(p, None, kids) for kids, p in itertools.product(below, phrases)]
        for first in firsts:
            for rest in all_forests(leaves - size, depth, words, phrases):
                yield [copy(first), *map(copy, rest)]


def copy(node):
    return Node(node.label, node.tag, [copy(child) for child in node.children])
