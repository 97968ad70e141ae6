"""Names that are common knowledge, so that keeping one says nothing about a user."""


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


PROGRAMS = word_set("""
    7z ab ack adb ag alembic ansible ansible-playbook ant apk apply_patch apt apt-cache apt-get ar as asdf
    autoconf automake awk aws az babel bandit base64 basename bash bat bazel bc behave biome black brew
    buf build bun bundle bzip2 c++ cabal cal cargo cat cc chgrp chown clang clang++ clang-format
    clang-tidy claude cloc clojure cmake cmp codex column comm composer conda convert copilot coverage cp
    cpp crontab ctest curl cut cypress cython dart dash date dbt dd deno df diff dig dir direnv dirname
    django-admin dmesg dnf docker docker-compose dotnet dpkg du duckdb ed egrep elixir emacs env erl
    eslint eval exit expand expr false fd ffmpeg ffprobe fgrep file find findstr fish flake8 flask flutter
    fly fold free fzf g++ gawk gcc gcloud gdb gem gemini gh ghc git glab go gofmt golangci-lint gpg gradle
    grep groovy gsutil gunicorn gunzip gzip hatch head helm hexdump hg history host hostname htop http id
    iex ifconfig install ip ipython isort jar java javac jest jj jobs join journalctl jq julia jupyter
    just kill killall kotlin kotlinc ksh kubectl kustomize latexmk ld ldd lein less lldb ln locate ls
    lsblk lscpu lsof lua magick make mamba man md5sum meson micromamba mise mix mkdocs mktemp mocha mongo
    mongosh more mount mv mvn mypy mysql nano nc netstat next ng nginx nice ninja nix nl nm nmap node
    nohup nox npm nproc npx nslookup nvcc nvidia-smi nvim nvm nx objdump od open opencode openssl oxlint
    pacman pandoc paste patch pdflatex pdftotext pdm perf perl pgrep php phpunit ping pip pipenv pipx
    pkg-config pkill playwright pnpm podman poetry powershell pre-commit prettier printenv prisma protoc
    ps psql pulumi pwd pwsh py pycodestyle pyenv pyflakes pylint pyright pytest python qwen rails rake
    readelf readlink realpath redis-cli rev rg rm rmdir rollup rspec rsync rubocop ruby ruff rustc rustfmt
    rustup sbt scala scp screen sed seq service sh sha1sum sha256sum shellcheck shuf sort sphinx-build
    split sqlite3 ss ssh ssh-keygen stat strace strings su sudo svn swift swiftc sync systemctl tac tail
    tar task tee terraform time timeout tmux toolscope top tox tr tree ts-node tsc tsx turbo twine type
    uname uniq unittest unzip uptime uv uvicorn uvx valgrind venv vercel vi vim virtualenv vite vitest
    wait watch wc webpack wget where whereis which who whoami xargs xcodebuild xcrun xmllint xxd xz
    yamllint yarn yes yq yum zcat zig zip zsh
""")

EXTENSIONS = word_set("""
    adoc astro avro bash bat bin bmp bzl c cc cfg cjs clj cmake cmd conf cpp crt cs css csv cts cu cxx
    dart dat db diff doc docx eex ejs el elm env erb erl ex exs f90 feature fish fs gif glsl go gql gradle
    graphql groovy gz h haml hbs hcl heex hh hpp hs htm html ico in ini ipynb j2 jar java jinja jl jpeg
    jpg js json json5 jsonc jsonl jsx kt kts less lock log lua m md mdc mdx mjs mk ml mm mod mp3 mp4 mts
    nim nix npy odt org out parquet patch pdf pem php pkl pl plist pm png po pptx prisma proto ps1 pxd py
    pyi pyx r rb rmd rs rst rtf s sass sbt scala scss sh snap sol sql sum svelte svg swift tar tex tf tmp
    tmpl toml tpl ts tsv tsx txt v vue wasm wav webp xaml xls xlsx xml yaml yml zig zip zsh
""")

# What fields and arguments are named with, without endings such as -s and -ed. First names do not belong here.
WORDS = word_set("""
    a about above absolute abstract accept access account accuracy acl action activate active activity
    actor actual add additional addr address adjust admin after age agent aggregate airline airport alarm
    album alert algorithm alias align all allow alt altitude amount analysis ancestor and annotation
    annual answer any api app application apply approval approve arch architecture archive area arg
    argument arn array arrival arrive article artifact artist as asc ask asset assign assignee association
    async at attachment attempt attendee attr attribute audience audio audit auth author authorization
    auto availability available avatar average avg back backend background backup badge bag baggage
    balance bank banner bar barcode base baseline basis batch bcc before begin behind benefit best bid
    billing bin binary bio birth bit blob block blog board body bonus book bookmark bool boolean bot
    bottom bound box branch brand breakdown browser bucket budget buffer bug build bundle business button
    buy buyer by byte cabin cache calendar call callback caller campaign can cancel cancellation cancelled
    candidate canonical cap capability capacity caption card carrier cart case cash catalog category cause
    cc cell cent center certificate chain change changelog channel chapter char character charge chart
    chat check checkout checksum child children choice chunk citation city claim class classification
    clean click client clone close cloud cluster cmd code col collaborator collection color colour column
    command comment commission commit committer company compare complete completion component compute
    condition confidence config configuration confirm confirmation conflict connect connection constant
    constraint consumer contact container content context continuation contract contributor control
    conversation conversion cookie coordinate copy core correlation cost count counter country county
    coupon course cover coverage cpu create creation creator credit criteria currency current cursor
    custom customer cwd cycle daily dashboard data database dataset date datetime day db deadline deal
    debit debug decision default definition degree delay delete deletion deliver delivery delta department
    departure dependency deploy deployment deposit deprecate dept depth desc description dest destination
    detail developer device diagnostic diff difference digest dimension dir direct direction directory
    disable discount discussion disk display distance distribution district division dob doc document
    documentation domain done dotall down download draft driver drop dry due duplicate duration economy
    edge edit edition editor effective elapsed element elevation eligible email embed embedding emoji
    employee empty enable encode encrypt end endpoint engine enterprise entity entry enum env environment
    epoch err error estimate eta etag eur evaluation event evidence example exception excerpt exchange
    exclude exec execution exist exit expect expense experiment expiration expire expiry explanation
    export expression ext extension external extra factor fail failure false family fare favorite fax
    feature fee feed feedback fetch field file filename filepath filesystem fill filter final find
    fingerprint finish first fix flag flight float floor flow folder follow follower font footer for force
    forecast foreign fork form format formula forward found fraction fragment frame free frequency from
    fulfillment full fullname function fuzzy gain gateway gb gbp gender general generate generation genre
    geo geometry get gift gist git given glob global goal grade graph gravatar grep gross group growth
    guest guid handle handler has hash head header heading headline health height help hex hidden hide
    high highlight hint history hit hold home homepage hook host hostname hotel hour hourly href html http
    humidity icon id identifier identity idle idx if ignore image img impact import importance impression
    in incident include income incomplete index indicator industry info information ingredient initial
    inner input insensitive insert insight install instance instruction insurance int integer integration
    intent interest interface internal interval invalid inventory invoice ip is isbn iso issue issuer item
    iteration job join journal json kb keep key keyword kg kill kind km label lang language last lat
    latency latest latitude layer layout lead left leg legacy legal len length level library licence
    license lifetime like limit line lineno link list listing live lng load loc local locale location lock
    log logger login logo lon long longitude loss low machine mail main maintainer major manage manager
    manifest manual manufacturer map margin markdown market match material max maximum mb md mean measure
    media median medium meeting member membership memo memory mention menu merchant merge mergeable
    message meta metadata method metric middle milestone mime mimetype min minimum minor minute mirror
    misc missing mobile mode model modification modify module money monitor month monthly more mount ms
    msg mtime multi multiline name namespace native nested net network new newline next night no node non
    none normal not note notebook notice notification ns null nullable num number object observation
    occurrence of off offer office offset ok old omit on online only op open operation operator option
    optional or order org organisation organization origin original os other out outcome output over
    overall overview owner package page pagination paid pair paragraph param parameter parent parse part
    partial participant partition partner pass passenger password patch path patient pattern pay payload
    payment pct peak pending per percent percentage percentile performance period permalink permission
    person phase phone photo picture pid pin pipeline place plain plan platform player pod point policy
    pool popularity population port portfolio pos position post postal postcode power pr precipitation
    precision prediction prefer preference preferred prefix premium presence pressure prev preview
    previous price primary priority privacy private probability problem process prod producer product
    production profile profit program progress project promo promotion prompt property protect protocol
    provider province proxy public publication publish publisher pull purchase purpose push q qty quality
    quantity quarter query question queue quota quote radius range rank rate rating ratio raw reaction
    read readme ready real reason receipt receive receiver recent recipient recommendation record
    recursive redirect ref reference refresh refund regex region register registration registry relate
    relation relationship relative release relevance remain remark remote remove render repeat replace
    replica reply repo report reporter repository req request requester require requirement res
    reservation reserve reset resolution resolve resource response rest restart restaurant restriction
    result retention retry return rev revenue review reviewer revision right risk role room root round
    route row rule run runner runtime safe salary sale sample sandbox save scale scan schedule schema
    scheme scope score screen screenshot script search season seat sec second secondary secret section
    sector secure security seed seen segment select selection selector self sell seller send sender
    sensitive sensor sent sentiment seq sequence serial series server service session set setting severity
    sha shape shard share sheet shell shift ship shipment shipped shipping shop short show side sign
    signal signature similarity since site size skill skip sku slot slug snapshot snippet social sold
    solution sort source space span spawn spec special speed spend spent split sprint sql src ssh stack
    stage standard star stargazer starred start stat state statement static station statistic status std
    stderr stdin stdout step stock stop storage store story str strategy stream street string style sub
    subagent subject submission submit submitted subscriber subscription subtitle subtotal subtype success
    suffix suggestion suite sum summary supplier supply support svn symbol sync system tab table tag
    target task tax team technical temp temperature template tenant term test text the theme thread
    threshold thumb thumbnail ticker ticket tier time timeline timeout timestamp timezone tip title to
    today todo token tool top topic total trace traceback track trade traffic transaction transcript
    transfer translation travel tree trend trial trigger trip true truncate ts ttl turn tx type tz ui uid
    unique unit unknown unread until up update upload upper upstream uptime uri url usage usd use user
    username utc uuid val valid validation value var variable variant vat vector vehicle vendor venue verb
    verbose verification verify version video view viewer virtual visibility visible visit volume vote
    wait wallet warehouse warning watch watcher weather web webhook website week weekly weight when where
    width wiki wind window with word work workdir worker workflow workspace write x xml y year yearly
    yield z zip zipcode zone
""")
