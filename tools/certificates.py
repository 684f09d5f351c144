"""A throwaway certificate authority, with a broker's and a client's certificate, made by openssl."""

import subprocess
from pathlib import Path

_CONFIG = """\
[req]
distinguished_name = name
[name]
[ca]
basicConstraints = critical, CA:TRUE
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[plain_ca]
basicConstraints = critical, CA:TRUE
subjectKeyIdentifier = hash
[leaf]
basicConstraints = CA:FALSE
subjectAltName = DNS:localhost, IP:127.0.0.1
authorityKeyIdentifier = keyid
"""


def write_certificates(folder: Path) -> None:
    """Writes NAME.crt and NAME.key, in PEM, for `ca`, `broker` and `client`.

    `plain-ca.crt` is the same authority as a plain `openssl req -new -x509` makes it: without keyUsage.
    """

    def openssl(arguments: str) -> None:
        subprocess.run(["openssl", *arguments.split()], cwd=folder, check=True, capture_output=True)

    def request(name: str) -> str:
        return f"req -config openssl.cnf -newkey rsa:2048 -nodes -keyout {name}.key -subj /CN=test-{name}"

    (folder / "openssl.cnf").write_text(_CONFIG)
    openssl(f"{request('ca')} -x509 -extensions ca -days 30 -out ca.crt")
    same_authority = "-config openssl.cnf -key ca.key -subj /CN=test-ca"
    openssl(f"req -new -x509 {same_authority} -extensions plain_ca -out plain-ca.crt")
    for name in ("broker", "client"):
        openssl(f"{request(name)} -out {name}.csr")
        openssl(
            f"x509 -req -in {name}.csr -CA ca.crt -CAkey ca.key -CAcreateserial -days 30 "
            f"-extfile openssl.cnf -extensions leaf -out {name}.crt"
        )
