"""Finds why a client could not connect, by making one connection of its own, step by step.

The client only reports a timeout, and its log will not do either. It turns TLS errors into text. And a
broker that refuses a login hangs up straight after saying so: when the answer and the hang-up arrive in one
read, the client drops the answer.
"""

import socket
import ssl
from contextlib import ExitStack
from typing import Any

from kafka import errors
from kafka.cluster import collect_hosts
from kafka.net.sasl import get_sasl_mechanism
from kafka.protocol.parser import KafkaProtocol
from kafka.protocol.sasl import SaslAuthenticateRequest, SaslHandshakeRequest

from gridcls.config.kafka import Kafka
from gridcls.errors import UserError
from gridcls.stream.kafka.security import NoTicket

_TIMEOUT_S = 3.0

# By OpenSSL's X509_V_ERR code. Python 3.13 and later insist on these, and earlier versions do not.
_MISSING_EXTENSIONS = {
    79: "The CA certificate lacks `basicConstraints = critical, CA:TRUE` or `keyUsage = keyCertSign`",
    85: "A certificate in the broker's chain lacks the authorityKeyIdentifier extension",
    86: "The CA certificate lacks the subjectKeyIdentifier extension",
    89: "The CA certificate's basicConstraints extension is not marked critical",
    92: "The CA certificate lacks the keyUsage extension (`keyUsage = critical, keyCertSign`)",
}


class Unreachable(UserError):
    """No broker answered. Unlike a refused login, this may mend by itself."""


def diagnose(kafka: Kafka, security: dict[str, Any], failure: Exception) -> UserError:
    """What to tell the user in place of the client's `failure`."""
    where, causes = f"Kafka at {kafka.bootstrap_servers}", []
    try:
        servers = collect_hosts(kafka.bootstrap_servers, randomize=False)
    except ValueError:
        return UserError(f"kafka.bootstrap_servers is {kafka.bootstrap_servers!r}. Write it as host:port.")
    if tokens := security.get("sasl_oauth_token_provider"):
        tokens.renew()
    for host, port, _ in servers:
        try:
            _connect(host, port, security)
        except (errors.SaslAuthenticationFailedError, errors.UnsupportedSaslMechanismError) as error:
            return _refusal(kafka, where, error.args)
        except NoTicket as error:
            return Unreachable(
                f"Kerberos gave no ticket for {kafka.kerberos_service_name}/{host} ({error.args[0]}). Run "
                "kinit, or name a keytab in KRB5_CLIENT_KTNAME, and check kafka.kerberos_service_name."
            )
        except ssl.SSLCertVerificationError as error:
            if missing := _MISSING_EXTENSIONS.get(error.verify_code):
                return Unreachable(
                    f"Cannot verify {where}. {missing}, which strict X.509 checking requires. "
                    "Issue that certificate again; its key can stay."
                )
            causes.append(error.verify_message)
        except (OSError, OverflowError, ValueError, errors.KafkaError) as error:
            causes.append(str(error))
        else:
            break
    return Unreachable(
        f"Cannot connect to {where} ({causes[0] if causes else failure}). "
        "Check that it runs, kafka.bootstrap_servers, kafka.security_protocol and the certificates."
    )


def _refusal(kafka: Kafka, where: str, offered: tuple[str, ...]) -> UserError:
    if offered:
        return UserError(
            f"{where} refused the login by {kafka.sasl_mechanism}. It offers {', '.join(offered)}. "
            "Check kafka.sasl_mechanism."
        )
    if kafka.oauth.token_file:  # whatever renews it may only be late
        return Unreachable(f"{where} refused the token in {kafka.oauth.token_file}. It may have expired.")
    if kafka.oauth.token_url:
        return UserError(
            f"{where} refused the token of the client {kafka.oauth.client_id!r}. Check that the broker "
            "trusts its issuer, and kafka.oauth.scope, audience and extensions."
        )
    if kafka.sasl_mechanism == "GSSAPI":
        return UserError(
            f"{where} refused the Kerberos ticket. Check kafka.kerberos_service_name, the broker's name in "
            "kafka.bootstrap_servers, and the clocks."
        )
    return UserError(
        f"{where} refused the login of {kafka.username!r}. "
        "Check kafka.username, the password and kafka.sasl_mechanism."
    )


def _connect(host: str, port: int, security: dict[str, Any]) -> None:
    with ExitStack() as closing:
        connection = closing.enter_context(socket.create_connection((host, port), _TIMEOUT_S))
        if context := security.get("ssl_context"):
            connection = closing.enter_context(context.wrap_socket(connection, server_hostname=host))
        if "sasl_mechanism" in security:
            _log_in(connection, security | {"host": host})


def _log_in(connection: socket.socket, security: dict[str, Any]) -> None:
    protocol, name = KafkaProtocol(client_id="gridcls"), security["sasl_mechanism"]

    def ask(request: Any) -> Any:
        protocol.send_request(request)
        connection.sendall(protocol.send_bytes())
        while data := connection.recv(4096):
            if responses := protocol.receive_bytes(data):
                return responses[0][1]
        raise ConnectionError("the broker hung up during the login")

    handshake = ask(SaslHandshakeRequest(mechanism=name, version=1))
    if handshake.error_code == errors.UnsupportedSaslMechanismError.errno:
        raise errors.UnsupportedSaslMechanismError(*handshake.mechanisms)
    if handshake.error_code:
        raise errors.for_code(handshake.error_code)()
    mechanism = get_sasl_mechanism(name)(**security)
    while not mechanism.is_done():
        answer = ask(SaslAuthenticateRequest(auth_bytes=mechanism.auth_bytes(), version=0))
        if answer.error_code:
            raise errors.for_code(answer.error_code)()
        mechanism.receive(answer.auth_bytes)
