"""What the browser's and the client's endpoints both need."""

from authlib.oauth2.rfc6749 import InvalidClientError

from vagus.guard.caller import Caller
from vagus.server.auth import Authenticator
from vagus.server.oauth.audit import record_sign_in
from vagus.server.oauth.client_documents import ClientDocuments
from vagus.server.oauth.clients import McpClient, known_client
from vagus.server.oauth.issuer import IssuerClient
from vagus.store.signins import Consent, Person
from vagus.store.store import Store


class Broker:
    """One request's view of the issuer, the clients and the store."""

    def __init__(
        self,
        issuer: IssuerClient,
        authenticator: Authenticator,
        store: Store,
        documents: ClientDocuments,
        address: str,
    ) -> None:
        self.issuer = issuer
        self.config = issuer.config
        self.base = issuer.resources.base
        self.sign_ins = store.sign_ins
        self.address = address  # the client's
        self._authenticator = authenticator
        self._audit = store.audit
        self._documents = documents

    async def client(self, client_id: str, *, fetch: bool) -> McpClient:
        """Return a client, or raise InvalidClientError.

        Only the start of a sign-in has to `fetch` a metadata document. A renewal needs none of it.
        """
        if client := known_client(client_id, self.config):
            return client
        if not (client_id.startswith("https://") and self.config.client_documents):
            raise InvalidClientError(
                "This gateway does not know the client. Remove the server from it, and add it "
                "again with only its URL.",
                status_code=401,
            )
        if fetch:
            return await self._documents.client(client_id, self.config)
        return McpClient(client_id, "", ())

    async def admit(self, person: Person, issued: float | None = None) -> Caller:
        """Return a person as a caller, or raise NotAdmitted."""
        return await self._authenticator.admit_person(person, issued)

    async def record(self, action: str, consent: Consent, cause: str = "") -> None:
        """Put a sign-in's beginning or end in the audit log."""
        await record_sign_in(self._audit, action, consent, self.address, cause=cause)
