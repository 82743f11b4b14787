// Asking for a token. It is kept for this tab only, and never leaves it in clear.

const isEncrypted = location.protocol === "https:";
const keptToken = () => isEncrypted && sessionStorage.getItem("token");
const credentials = () => keptToken() ? {Authorization: `Bearer ${keptToken()}`} : {};

function showAccess({may_read: mayRead}) {
  const here = anchor(location.href.replace(/^http:/, "https:"), "Sign in over HTTPS");
  byId("sign-in").hidden = mayRead || !isEncrypted;
  byId("sign-out").hidden = !keptToken();
  show("access", ...(mayRead ? [] : [
    keptToken() ? make("span", "bad", "That token is wrong, or is not for reading. ")
                : "What names a job or a tenant is hidden. ",
    ...(isEncrypted ? ["To get a token, run on a member: smwarden token read"] : [here, "."])]));
}

function useToken(token) {
  if (token) sessionStorage.setItem("token", token);
  else sessionStorage.removeItem("token");
  byId("token").value = "";
  [refreshStatus, refreshLinks, refreshLoad, refreshView, refreshEvents].forEach(refresh => refresh());
}

byId("sign-in").addEventListener("submit", event => {
  event.preventDefault();
  useToken(byId("token").value.replace(/[^!-~]/g, ""));  // a header holds nothing else
});
byId("sign-out").addEventListener("click", () => useToken(null));
