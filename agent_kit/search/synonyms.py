"""Groups of English words that programmers use for one another. They count in ranking, at a reduced weight."""

from collections.abc import Collection

from agent_kit.search import tokenizer

_GROUPS = """
    delete:remove:erase:drop:discard:wipe:purge:prune cleanup:teardown create:generate:add change:modify:edit:update
    fix:repair:resolve:patch bug:defect:regression error:failure:exception fail:error:break crash:panic:abort:die
    start:launch:begin:startup stop:halt:abort:cancel:interrupt:terminate restart:resume:retry:rerun exit:quit
    finish:complete run:execute:invoke check:verify:validate test:spec directory:folder:dir
    config:configuration:setting:preference option:flag:argument:parameter:arg env:environment variable:var
    doc:docs:documentation:manual:guide:readme repo:repository database:db library:package:dependency:module:lib
    function:method:func program:binary:executable:cli app:application script:shell:bash terminal:console:tty:shell
    password:credential:secret:token login:auth:authentication:signin permission:access:authorization:privilege
    user:account server:remote:host:backend client:frontend url:address:endpoint:link destination:target:dest
    source:origin:upstream download:fetch:pull upload:push copy:clone:duplicate:mirror send:post:submit
    response:reply:answer request:call reject:refuse:deny:decline:block allow:permit:accept skip:ignore:omit:bypass
    slow:latency:performance:perf fast:speed:quick:performance:optimize:optimise memory:ram:heap:oom
    disk:storage:filesystem big:large:huge:giant small:tiny limit:cap:maximum:max:quota:threshold minimum:min
    timeout:deadline hang:freeze:stall:stuck:deadlock flaky:intermittent:occasionally:sometimes:race
    parallel:concurrent:simultaneous old:legacy:stale:outdated:obsolete:deprecated:expired new:fresh
    upgrade:bump:update migrate:convert:port:migration revert:rollback:undo release:publish:ship:deploy
    production:prod build:compile ci:pipeline:workflow lint:linter format:layout print:display:show:output:render
    log:trace hide:redact:mask leak:expose save:store:persist:cache load:read search:find:lookup:query
    split:divide:chunk:batch:partition merge:combine:join rename:move replace:swap:substitute:switch
    refactor:rewrite:restructure shorten:trim:truncate sort:order empty:blank null:nil:none missing:absent:lack
    invalid:bad:malformed:corrupt wrong:incorrect same:identical:equal first:initial last:final:latest
    default:fallback enable:activate disable:deactivate mock:fake:stub:dummy issue:ticket problem:issue id:identifier
    hash:digest:checksum:sha container:docker image:picture:screenshot icon:logo color:colour theme:style
    dialog:modal:popup page:screen:view click:tap:press field:column:property:attribute row:record list:array
    map:dict:dictionary string:text number:count email:mail notification:alert warning:warn job:task schedule:cron
    thread:goroutine:worker plugin:extension:addon install:setup stream:pipe refresh:renew:reload
    machine:computer:laptop:local network:connection:socket parse:decode:deserialize encode:serialize
    atomic:transaction cost:price:billing choose:pick:select:decide
"""
_PREFIX_LENGTH = 3
_MAX_EXPANDED_TERMS = 16  # a longer query has enough words of its own


def map_synonyms(terms: Collection[str]) -> dict[str, str]:
    """Map each synonym of the stemmed `terms` to its term. A synonym that is itself in `terms` is left out."""
    if len(terms) > _MAX_EXPANDED_TERMS:
        return {}
    groups = [f":{group}" for group in _GROUPS.split()]
    synonyms: dict[str, str] = {}
    for term in terms:
        prefix = term[:_PREFIX_LENGTH]  # stemming every word of `_GROUPS` would take longer than the query
        for words in (group[1:].split(":") for group in groups if f":{prefix}" in group):
            if any(word.startswith(prefix) and tokenizer.stem_word(word) == term for word in words):
                synonyms |= dict.fromkeys(map(tokenizer.stem_word, words), term)
    return {synonym: term for synonym, term in synonyms.items() if synonym not in terms}
