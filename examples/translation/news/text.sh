# Gathers one language pair's text and parses in the folder $text. run.sh sources this file.
# CORPUS, PARSES and PUD are only read.

# link FILE NAME
link() { [ -e "$text/$2" ] || ln -sf "$(cd "$(dirname "$1")" && pwd)/$(basename "$1")" "$text/$2"; }

gather_text() {
    local file
    for file in "$corpus/$language-en"/{train,valid,test}.{"$language",en}; do
        [ -e "$file" ] || fail "there is no $file; see examples/translation/news/README.md"
        mkdir -p "$text"
        link "$file" "${file##*/}"
    done
}

gather_pud() {
    local folder=${PUD:-$corpus/pud} file
    for file in "$folder"/{en,"$language"}_pud-ud-test.conllu; do
        [ -e "$file" ] || fail "there is no $file; set PUD, and see examples/translation/news/README.md"
    done
    link "$file" pud.gold.conllu
    [ -e "$text/pud.en" ] || whole "$text/pud.en" sentences_of "$folder/en_pud-ud-test.conllu"
    [ ! -e "$text/pud.$language" ] || return 0
    if [ "$language" = zh ]; then
        command -v opencc >/dev/null ||
            fail "PUD's Chinese is in traditional characters, and simplifying it needs opencc"
        whole "$text/pud.zh" simplified "$file"
    else
        whole "$text/pud.$language" sentences_of "$file"
    fi
}

sentences_of() { sed -n 's/^# text = //p' "$1"; }
simplified() { sentences_of "$1" | opencc -c t2s.json; }

# parse FILE ENDING FLAGS...: unless that parse has been made already, here or in PARSES.
parse() {
    local ready=${PARSES:-$corpus}/$language-en/$1.$2
    [ ! -e "$ready" ] || link "$ready" "$1.$2"
    [ -e "$text/$1.$2" ] || fairseq-syntax parse "$text/$1" -o "$text/$1.$2" --lang "${1##*.}" "${@:3}"
}

# parse_target SPLIT...
parse_target() {
    local name parser=(--parser stanza)
    [ -z "${TREE_PARSER-}" ] || parser=(--parser-model "$TREE_PARSER")
    for name in "$@"; do parse "$name.en" tree --kind constituents "${parser[@]}"; done
}

# parse_source SPLIT...: parsers differ in their labels, so the training text's parses the rest.
parse_source() {
    local name parser used model
    for name in "$@"; do
        parser=(--parser spacy) used=$(parser_setting parser) model=$(parser_setting model)
        [[ $model != ./* ]] || model=$text/$model
        [ -z "$used" ] || parser=(--parser "$used" ${model:+--parser-model "$model"})
        [ -z "${SOURCE_PARSER-}" ] || read -ra parser <<<"$SOURCE_PARSER"
        parse "$name.$language" conllu --kind dependencies "${parser[@]}"
    done
}

# parser_setting KEY: from the comment that `fairseq-syntax parse` writes.
parser_setting() {
    [ ! -e "$text/train.$language.conllu" ] ||
        sed -n "1s/^# parser = .*\"$1\": \"\([^\"]*\)\".*/\1/p;q" "$text/train.$language.conllu"
}
