"""The default stop words: English function words, in the form that the tokenizer produces."""

_WORDS = """
    a about above across actually after again against ago all almost alone along already also although
    always am among amongst an and another any anybody anyone anything anyway anywhere are aren't around as
    at away be became because become becomes been before behind being below beside besides between beyond
    both but by came can can't cannot come comes could couldn't did didn't do does doesn't doing don't done
    down during each eg either else elsewhere enough etc even ever every everybody everyone everything
    everywhere except few for from further get gets getting go goes going gone got had hadn't has hasn't
    have haven't having he he'd he'll he's hence her here here's hers herself him himself his how however i
    i'd i'll i'm i've ie if in indeed inside instead into is isn't it it'd it'll it's its itself just least
    less let let's like made make makes many may maybe me meanwhile might mine more moreover most mostly
    much must mustn't my myself namely neither never nevertheless next no nobody none nor not nothing now
    nowhere of off often oh on once one ones only onto or other others otherwise ought our ours ourselves
    out over own per perhaps quite rather really said same say says seem seemed seems several shall she
    she'd she'll she's should shouldn't since so some somebody somehow someone something sometimes somewhat
    somewhere still such than that that's the their theirs them themselves then there there's thereby
    therefore these they they'd they'll they're they've this those though three through throughout thus till
    to together too toward towards two under unless until up upon us very via was wasn't we we'd we'll we're
    we've well went were weren't what what's whatever when whenever where whereas wherever whether which
    while who who's whoever whom whose why will with within without won't would wouldn't yes yet you you'd
    you'll you're you've your yours yourself yourselves
"""
ENGLISH_STOP_WORDS = tuple(_WORDS.split())
