"""A timestamp authority on loopback, whose answers OpenSSL makes."""

import subprocess

from tests.stand_in import Reply

CONFIG = """
[tsa]
default_tsa = ours
[ours]
serial = serial
signer_cert = signer.pem
signer_key = signer.key
signer_digest = sha256
default_policy = 1.2.3.4
digests = {digests}
ess_cert_id_alg = sha256
"""
NEW = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 1"


class Authority:
    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.folder, self.root = folder, folder / "authority.pem"
        self._openssl(f"{NEW} -subj /CN=Root -keyout root.key -out authority.pem")
        self._openssl(
            f"{NEW} -subj /CN=Clock -keyout signer.key -out signer.pem -CA authority.pem "
            "-CAkey root.key -addext basicConstraints=CA:FALSE "
            "-addext extendedKeyUsage=critical,timeStamping"
        )

    def answer(self, query, digests="sha256"):
        (self.folder / "tsa.cnf").write_text(CONFIG.format(digests=digests))
        (self.folder / "query").write_bytes(query)
        return self._openssl("ts -reply -config tsa.cnf -queryfile query")

    def __call__(self, request):
        assert request.headers["Content-Type"] == "application/timestamp-query"
        return Reply(self.answer(request.body))

    def _openssl(self, arguments):
        command = ["openssl", *arguments.split()]
        return subprocess.run(command, cwd=self.folder, capture_output=True, check=True).stdout
