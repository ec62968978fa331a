// "Try it out" acts as the browser's sign-in, and a change by that needs its CSRF token.
async function requestInterceptor(request) {
  const { csrf } = await (await fetch("session")).json();
  if (csrf) request.headers["X-CSRF-Token"] = csrf;
  return request;
}

SwaggerUIBundle({ url: "openapi.json", dom_id: "#reference", validatorUrl: null, requestInterceptor });
