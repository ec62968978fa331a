// A real OpenID provider on loopback. Its own login page takes any name, with any password.
const [port, callback, secret] = process.argv.slice(2);

import(require.resolve("oidc-provider")).then(({ default: Provider }) => {
  new Provider(`http://127.0.0.1:${port}`, {
    clients: [{ client_id: "modelyard", client_secret: secret, redirect_uris: [callback] }],
    claims: { email: ["email", "email_verified"], profile: ["name"], groups: ["groups"] },
    cookies: { keys: ["for tests only"] },
    findAccount: (_, sub) => ({
      accountId: sub,
      claims: () => ({
        sub,
        email: `${sub}@example.com`,
        email_verified: true,
        groups: sub === "researcher" ? ["research"] : [],
      }),
    }),
  }).listen(port, "127.0.0.1");
});
