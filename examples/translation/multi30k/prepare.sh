#!/usr/bin/env bash
# usage: prepare.sh CORPUS [PARSER]
# Downloads Multi30k (task 1, raw text) into CORPUS, and parses both sides. Files that are there
# already are kept. PARSER is an English constituency parser from examples/parsing/treebank/run.sh; German
# is then parsed with spaCy. Without it, Stanza parses both.
set -euo pipefail
corpus=${1:?usage: prepare.sh CORPUS [PARSER]}
origin=https://raw.githubusercontent.com/multi30k/dataset/master/data/task1/raw
english=(--parser stanza) german=(--parser stanza)
[ -z "${2-}" ] || english=(--parser-model "$2") german=(--parser spacy)
mkdir -p "$corpus"

for names in train:train val:valid test_2016_flickr:test2016; do
    prefix=$corpus/${names#*:}
    for language in de en; do
        [ -e "$prefix.$language" ] && continue
        curl --fail --location "$origin/${names%:*}.$language.gz" | gunzip >"$prefix.part"
        mv "$prefix.part" "$prefix.$language"
    done
    [ -e "$prefix.en.tree" ] ||
        fairseq-syntax parse "$prefix.en" -o "$prefix.en.tree" --lang en --kind constituents "${english[@]}"
    [ -e "$prefix.de.conllu" ] ||
        fairseq-syntax parse "$prefix.de" -o "$prefix.de.conllu" --lang de --kind dependencies "${german[@]}"
done
