"""What a server may ask for during a call: elicitation, sampling and roots."""

from vagus.agent.actor import Actor
from vagus.protocol.result import Json
from vagus.sources.offer import Offer
from vagus.wire.failures import METHOD_NOT_FOUND, RpcError


async def supply(actor: Actor, call_id: str, offer: Offer, method: str, params: Json) -> Json:
    scope = actor.scope
    match method:
        case "elicitation/create":
            async with scope.asking:
                await scope.recorder.flush()
                return await scope.attendant.elicit(offer.server, scope.config.secrets.mask(params))
        case "sampling/createMessage":
            from vagus.agent.sampling import sample

            return await sample(actor, call_id, offer.server, params)
        case "roots/list":
            folder = scope.config.folder
            return {"roots": [{"uri": folder.as_uri(), "name": folder.name}]}
    raise RpcError(METHOD_NOT_FOUND, f'Server "{offer.server}" asked for "{method[:100]}".')
